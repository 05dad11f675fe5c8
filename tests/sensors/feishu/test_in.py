"""What a message brings: pictures, files, voice, quotes and names; and its reaction."""

import asyncio
import json
import re

import pytest

from tests.fakes.feishu import rig
from tests.fakes.feishu.cards import Refusal
from tests.fakes.feishu.rest import GROUP_SCOPE
from tests.fakes.feishu.server import mention_of, new_id

pytestmark = pytest.mark.asyncio(loop_scope="module")
running, feishu, peer, chat = rig.running, rig.feishu, rig.peer, rig.chat

PNG = b"\x89PNG picture"
NOTE = b"OggS\x00\x02\xff"


def brought(peer):
    """Of each prompt, its first file's bytes, or else its text."""
    return [next(iter(each["files"].values()), each["text"]) for each in peer.prompts]


def quotes(prompt):
    return [(quote["sender"], quote["text"]) for quote in prompt.get("quotes", ())]


def reasons(prompt):
    return [each["why"] for each in prompt.get("unread", ())]


def words(text):
    return {"tag": "text", "text": text}


async def test_every_part_of_a_post_is_passed_on(feishu, peer):
    picture = {"tag": "img", "image_key": feishu.attach("om_post", PNG, "image", "image/png")}
    rows = (
        [{"tag": "at", "user_id": "@_user_10"}, words(" see ")],
        [{"tag": "a", "text": "this", "href": "https://example.com"}, picture],
        [{"tag": "code_block", "language": "PYTHON", "text": "x = 1\n"}],
    )
    ann = [mention_of(10, "ou_ann", "Ann")]
    await feishu.send(
        "post", {"title": "Plan", "content": rows}, message_id="om_post", mentions=ann
    )
    [prompt] = peer.prompts
    [(name, content)] = prompt["files"].items()
    assert re.fullmatch(r"picture-\w{6}\.png", name) and content == PNG
    assert prompt["text"] == (
        f"Plan\n@Ann see \n[this](https://example.com)[{name[:-4]}]\n\n```python\nx = 1\n```"
    )


async def test_a_picture_alone_or_alone_in_a_post_waits_for_its_words(feishu, peer):
    await feishu.send_picture(PNG)
    picture = {"tag": "img", "image_key": feishu.attach("om_bare", PNG, "image")}
    await feishu.send("post", {"content": [[picture]]}, message_id="om_bare")
    assert brought(peer) == [PNG, PNG]
    assert all(prompt["more"] for prompt in peer.prompts)


@pytest.mark.parametrize("mime", ["text/plain", "text/html", "application/json"])
async def test_a_file_arrives_whole_even_if_it_looks_like_an_error(feishu, peer, mime):
    await feishu.send_file("结果.json", b'{"code": 99991403}', mime=mime)
    assert peer.prompts[0]["files"] == {"结果.json": b'{"code": 99991403}'}


async def test_what_cannot_be_brought_is_named_and_its_text_is_still_handled(feishu, peer):
    keys = [feishu.attach("om_mixed", data, "image") for data in (bytes(rig.FILE_BYTES + 1), PNG)]
    row = [words("Compare"), *({"tag": "img", "image_key": key} for key in (*keys, "gone"))]
    await feishu.send("post", {"content": [row]}, message_id="om_mixed")
    await feishu.send("sticker", {"file_key": "k"})
    await feishu.send("audio", {"file_key": None})
    await feishu.say("", content="{broken")
    feishu.refuse(234037, on="resources")
    await feishu.send_file("huge.iso", b"x")
    mixed = peer.prompts[0]
    assert mixed["text"].startswith("Compare") and list(mixed["files"].values()) == [PNG]
    assert list(map(reasons, peer.prompts)) == [
        ["too_large", "failed"],
        *[["unsupported"]] * 3,
        ["too_large"],
    ]
    assert peer.prompts[-1]["unread"][0]["name"] == "huge.iso"


async def test_a_post_brings_twenty_pictures_and_names_the_rest(feishu, peer):
    row = [{"tag": "img", "image_key": feishu.attach("om_all", PNG, "image")} for _ in range(21)]
    await feishu.send("post", {"content": [row]}, message_id="om_all")
    assert (len(peer.prompts[0]["files"]), reasons(peer.prompts[0])) == (20, ["failed"])


async def test_a_download_outlasts_a_hiccup_and_an_outage_is_admitted(feishu, peer):
    feishu.refuse(99991663, on="resources", status=200)
    assert await feishu.speak(NOTE) == 200
    feishu.refuse(2200, on="resources", status=503, times=3)
    assert await feishu.speak(NOTE) == 200
    assert brought(peer) == [NOTE, ""] and reasons(peer.prompts[1]) == ["failed"]
    assert peer.calls("session/prompt")[0]["prompt"][1]["mimeType"] == "audio/ogg"


async def test_a_download_past_three_seconds_loses_doubles_and_reorders_nothing(feishu, peer, chat):
    peer.outcome, repeated = rig.receipt("turn"), feishu.repeated
    feishu.stalled.add("om_slow")
    burst = asyncio.gather(
        feishu.send_picture(PNG, "om_slow", chat=chat), feishu.say("What is it?", chat=chat)
    )
    await feishu.until(lambda: feishu.downloads and feishu.reacted == ["om_slow"])
    assert await feishu.speak(NOTE, "om_elsewhere") == 200
    await feishu.until(lambda: feishu.repeated >= repeated + 2)
    assert not burst.done()
    feishu.stalled.clear()
    assert await burst == [200, 200]
    await feishu.say("Thanks", chat=chat)
    assert brought(peer) == [NOTE, PNG, "What is it?", "Thanks"]
    assert feishu.downloads == ["om_slow", "om_elsewhere"]
    await feishu.until(lambda: len(feishu.reacted) == 4)


async def test_a_file_that_could_not_be_stored_is_brought_again(feishu, peer):
    peer.outcome = {"error": {"code": -32000, "message": "disk full"}}
    assert await feishu.speak(NOTE, "om_again") == 500
    peer.outcome = rig.receipt("obeyed")
    assert await feishu.speak(NOTE, "om_again") == 200
    assert brought(peer) == [NOTE, NOTE]


async def test_strangers_and_overheard_talk_cost_no_call(feishu, peer, chat):
    peer.strangers.add("ou_eve")
    feishu.names |= {"ou_eve": "Eve", "ou_chatty": "Chatty"}
    eve = {"sender": "ou_eve", "chat": "oc_eve"}
    await feishu.speak(NOTE, **eve)
    await feishu.say("/pair 1", parent_id="om_post", **eve)
    await feishu.forward([("ou_ann", "text", {"text": "hi"})], **eve)
    await feishu.send_picture(PNG, sender="ou_chatty", chat=chat, group=True)
    assert [call for call in feishu.calls if "reactions" not in call] == []
    assert len(peer.prompts) == 4 and all(prompt["text"] for prompt in peer.prompts[:3])
    peer.pairing = True
    await feishu.say("/pair 2", **eve)
    assert peer.prompts[-1]["origin"]["sender_name"] == "Eve"


async def test_in_a_group_only_a_note_that_replies_to_the_bot_is_downloaded(feishu, peer, chat):
    await peer.deliver("Which **day**?", chat)
    await feishu.speak(NOTE, chat=chat, group=True)
    assert feishu.downloads == []
    await feishu.speak(NOTE, chat=chat, group=True, parent_id=feishu.sent[0].id)
    assert brought(peer)[1] == NOTE
    assert quotes(peer.prompts[1]) == [("a bot", "Which **day**?")]
    assert peer.prompts[1]["quotes"][0]["own"]


async def test_a_picture_in_a_group_reaches_its_senders_next_mention_once(feishu, peer, chat):
    peer.outcome = rig.receipt("turn")
    group = {"chat": chat, "group": True}
    await feishu.send_picture(b"long ago", sender="ou_ann", **group)
    feishu.skip(301)
    await feishu.send_picture(PNG, sender="ou_ann", **group)
    await feishu.say("Lunch?", sender="ou_bob", mention=True, **group)
    await feishu.say("Here?", sender="ou_ann", mention=True, thread="omt_other", **group)
    await feishu.say("What is that?", sender="ou_ann", mention=True, **group)
    await feishu.say("Thanks", sender="ou_ann", mention=True, **group)
    assert [list(prompt["files"].values()) for prompt in peer.prompts[2:]] == [[], [], [PNG], []]
    await feishu.until(lambda: len(feishu.reacted) == 4)


async def test_a_quote_brings_its_author_its_words_and_its_picture(feishu, peer, chat):
    feishu.names["ou_cy"] = "Cy"
    theirs = {"chat": chat, "group": True, "sender": "ou_cy"}
    ann = [mention_of(1, "ou_ann", "Ann")]
    await feishu.say("@_user_1 /new", message_id="om_words", mentions=ann, **theirs)
    await feishu.send_picture(PNG, "om_picture", **theirs)
    await feishu.speak(NOTE, "om_voice", **theirs)
    for parent in ("om_words", "om_picture", "om_voice", "om_recalled"):
        await feishu.say("Explain", chat=chat, group=True, mention=True, parent_id=parent)
    text, picture, voice, recalled = peer.prompts[3:]
    assert (text["text"], quotes(text)) == ("Explain", [("Cy", "@Ann /new")])
    assert list(picture["files"].values()) == [PNG] and "[picture-" in quotes(picture)[0][1]
    assert not voice["files"] and "[voice-" in quotes(voice)[0][1]
    assert (recalled["text"], reasons(recalled)) == ("Explain", ["failed"])


async def test_a_topics_first_message_is_quoted_to_its_session_once(feishu, peer, chat):
    peer.outcome = rig.receipt("turn")
    topic = {"chat": chat, "group": True, "thread": "omt_plan"}
    await feishu.say("The plan", message_id="om_plan", **topic)
    for _ in range(2):
        await feishu.say("Well?", mention=True, root_id="om_plan", parent_id="om_plan", **topic)
    assert list(map(quotes, peer.prompts)) == [[], [("ou_owner", "The plan")], []]
    await feishu.until(lambda: len(feishu.reacted) == 2)


async def test_forwarded_messages_come_in_order_as_other_peoples_words(feishu, peer):
    feishu.names |= {"ou_di": "Di", "ou_ed": "Ed"}
    feishu.opens_forwards = True
    picture = {"image_key": feishu.attach("om_bundle", PNG, "image", "image/png")}
    inner = [("ou_ed", "text", {"text": "two"}), ("ou_ed", "image", picture)]
    messages = [("ou_di", "text", {"text": "/new"}), ("ou_di", "merge_forward", inner)]
    await feishu.forward([*messages, ("ou_far", "sticker", {"file_key": "k"})], "om_bundle")
    [prompt] = peer.prompts
    [name] = prompt["files"]
    said = [("Di", "/new"), ("Ed", "two"), ("Ed", f"[{name[:-4]}]"), ("ou_far", "[Feishu sticker]")]
    assert (prompt["text"], quotes(prompt), reasons(prompt)) == ("", said, [])


async def test_files_that_a_forward_keeps_back_are_named_and_cost_one_call(feishu, peer):
    files = [{"file_key": feishu.attach("om_shut", b"1"), "file_name": name} for name in "ab"]
    await feishu.forward([("ou_owner", "file", file) for file in files], "om_shut")
    [prompt] = peer.prompts
    assert prompt["unread"] == [{"name": name, "why": "forwarded"} for name in "ab"]
    assert (len(quotes(prompt)), feishu.downloads) == (2, ["om_shut"])


async def test_a_forward_without_end_is_cut_and_says_so(feishu, peer):
    await feishu.forward([("ou_owner", "text", {"text": str(number)}) for number in range(201)])
    assert (len(quotes(peer.prompts[0])), reasons(peer.prompts[0])) == (200, ["failed"])


async def test_a_forwarded_card_is_someone_elses_words(feishu, peer):
    card = {"title": "Alert", "elements": [[words("/stop the line")]]}
    await feishu.say("", message_type="interactive", content=json.dumps(card))
    assert (peer.prompts[0]["text"], quotes(peer.prompts[0])[0][1]) == ("", "Alert\n/stop the line")


async def test_a_name_is_looked_up_once(feishu, peer):
    feishu.names["ou_fay"] = "费伊"
    for sender in ("ou_fay", "ou_guest") * 2:
        await feishu.say("hi", sender=sender)
    assert [origin["sender_name"] for _, origin in peer.heard] == ["费伊", ""] * 2
    assert sum("contact" in call for call in feishu.calls) == 2


async def test_a_turn_that_ends_before_its_receipt_leaves_no_reaction(feishu, peer, chat):
    peer.holding = True
    asking = asyncio.create_task(feishu.say("Quick", message_id="om_quick", chat=chat))
    await peer.until(lambda: peer.heard)
    held, peer.holding, peer.outcome = peer.received[-1]["id"], False, rig.receipt("turn")
    await peer.post("Done", chat, stop="end_turn", answers=["om_quick"])
    peer.write(id=held, **peer.outcome)
    await asking
    await feishu.say("Next", message_id="om_next", chat=chat)
    await feishu.until(lambda: feishu.reacted)
    assert feishu.reacted == ["om_next"]


async def test_struck_out_words_stay_struck_out(feishu, peer):
    row = [words("Monday ") | {"style": ["bold", "lineThrough"]}, words("Friday")]
    await feishu.send("post", {"content": [row]})
    assert peer.prompts[0]["text"] == "~~Monday~~ Friday"


@pytest.mark.parametrize("language", [None, "zh_cn"])
async def test_words_with_files_or_several_files_bring_every_file(feishu, peer, language):
    files = {"a.csv": b"1,2", "报告.pdf": b"%PDF"}
    await feishu.send_files("Compare", {**files, "photos": None}, language=language)
    await feishu.send_files("", files, language=language)
    captioned, bare = peer.prompts
    assert (captioned["text"], captioned["files"]) == ("Compare", files)
    assert captioned["unread"] == [{"name": "photos", "why": "folder"}]
    assert (bare["text"], bare["files"], bare["more"]) == ("", files, True)


async def test_a_posts_files_come_with_a_quote_and_with_the_next_mention(feishu, peer, chat):
    group = {"chat": chat, "group": True}
    await feishu.send_files("Here", {"a.csv": b"1,2"}, "om_zone", sender="ou_ann", **group)
    await feishu.say("Sum it", "ou_ann", mention=True, **group)
    await feishu.say("Sum it", "ou_bob", mention=True, parent_id="om_zone", **group)
    assert [prompt["files"] for prompt in peer.prompts[1:]] == [{"a.csv": b"1,2"}] * 2


START, END = "1608265395000", "1608267015000"
EVENT = {"summary": "/new 周会", "start_time": START, "end_time": END}
EVENT_READ = (
    "[calendar event] /new 周会\nStarts: 2020-12-18 12:23+08:00\nEnds: 2020-12-18 12:50+08:00"
)
TASK = {"task_id": "t1", "summary": {"title": "", "content": [[words("Buy fruit")]]}}


@pytest.mark.parametrize(
    ("kind", "content", "read"),
    [
        ("share_calendar_event", EVENT, EVENT_READ),
        ("calendar", EVENT, EVENT_READ),
        ("general_calendar", EVENT, EVENT_READ),
        ("todo", TASK | {"due_time": END}, "[task] Buy fruit\nDue: 2020-12-18 12:50+08:00"),
        ("todo", TASK | {"due_time": "0"}, "[task] Buy fruit"),
        ("vote", {"topic": "Lunch", "options": ["面", "Rice"]}, "[poll] Lunch\n- 面\n- Rice"),
        ("video_chat", {"topic": "Sync", "start_time": "soon"}, "[video call] Sync"),
    ],
)
async def test_an_event_a_task_or_a_poll_is_read_and_never_obeyed(
    feishu, peer, kind, content, read
):
    await feishu.send(kind, content)
    [prompt] = peer.prompts
    assert (prompt["text"], quotes(prompt), reasons(prompt)) == ("", [("ou_owner", read)], [])


async def test_where_only_mentions_are_pushed_a_file_is_found_and_the_owner_told(
    feishu, peer, chat
):
    feishu.pushes_talk, peer.outcome = False, rig.receipt("turn")
    group = {"chat": chat, "group": True}
    await feishu.send_picture(b"long ago", sender="ou_ann", age=301, **group)
    await feishu.send_picture(b"not hers", sender="ou_bob", **group)
    await feishu.send_picture(b"elsewhere", sender="ou_ann", thread="omt_aside", **group)
    assert await feishu.send_picture(PNG, sender="ou_ann", **group) is None
    for text in ("What is that?", "Thanks"):
        await feishu.say(text, "ou_ann", mention=True, **group)
    assert peer.notices == []  # Those may have been sent before the bot had joined.
    await feishu.send_file("a.txt", b"a", sender="ou_ann", thread="omt_aside", **group)
    await feishu.say("And these?", "ou_ann", mention=True, thread="omt_aside", **group)
    await feishu.say("Well?", "ou_ann", mention=True, **group)
    files = [list(prompt["files"].values()) for prompt in peer.prompts]
    assert files == [[PNG], [], [b"elsewhere", b"a"], []]
    [notice] = peer.notices
    assert "only the messages that mention the bot" in notice
    await feishu.until(lambda: len(feishu.reacted) == 4)


async def test_the_history_is_not_read_for_a_stranger_or_once_talk_has_come(feishu, peer, chat):
    peer.strangers.add("ou_mallory")
    group = {"chat": chat, "group": True}
    await feishu.say("Hello", "ou_mallory", mention=True, **group)
    await feishu.say("/help", mention=True, **group)
    await feishu.say("Lunch?", **group)
    await feishu.say("Hello", mention=True, **group)
    assert "GET im/v1/messages" not in feishu.calls


async def test_a_history_that_cannot_be_read_costs_the_mention_nothing(feishu, peer, chat):
    feishu.refuses = lambda call, _: call == "GET im/v1/messages" and Refusal(230073)
    await feishu.say("Hello", chat=chat, group=True, mention=True)
    assert "GET im/v1/messages" in feishu.calls
    assert (brought(peer), reasons(peer.prompts[0])) == (["Hello"], [])


# Last, because the sensor remembers which scopes were missing.
async def test_without_the_optional_scopes_all_goes_on_and_each_is_named_once(feishu, peer, chat):
    feishu.scopes -= {GROUP_SCOPE, "contact:contact.base:readonly"}
    group = {"chat": chat, "group": True}
    assert await feishu.say("unheard", message_id="om_unheard", **group) is None
    await feishu.say("@_user_1", mentions=[mention_of(1, "ou_gil", "Gil")])
    for sender in ("ou_gil", new_id("ou"), new_id("ou")):
        await feishu.say("Why?", sender, mention=True, parent_id="om_unheard", **group)
    heard = [(p["text"], p["origin"]["sender_name"], reasons(p)) for p in peer.prompts[1:]]
    assert heard == [("Why?", name, ["failed"]) for name in ("Gil", "", "")]
    await peer.deliver("Because.", chat)
    await feishu.say("Thanks", mention=True, parent_id=feishu.sent[0].id, **group)
    assert reasons(peer.prompts[-1]) == []
    groups, names = peer.notices
    assert GROUP_SCOPE in groups and "contact:contact.base:readonly" in names
    assert peer.states == []
