"""A team's documents, wiki and mentions, through the real command and the real Feishu sensor."""

from tests.fakes.bot import eventually
from tests.fakes.feishu.documents import DOCUMENT_SCOPES, SITE, Space, collaborator
from tests.fakes.feishu.rest import BOT
from tests.fakes.feishu.server import Feishu, mention_of
from tests.fakes.models.provider import Say


async def test_a_group_reads_a_link_asks_its_wiki_and_has_someone_notified(new_process, provider):
    bot = new_process
    async with Feishu() as feishu:
        feishu.scopes |= DOCUMENT_SCOPES
        feishu.spaces["7"] = Space({})
        plan = feishu.add("Plan", "We ship on Friday.", members=[collaborator("ou_ann")])
        top = feishu.add("Handbook", "Welcome.", space="7")
        leave = feishu.add("Leave/休假", "Everyone has 25 days of leave.", space="7", parent=top)
        feishu.add("fees.txt", b"Taxis are repaid.", "file", space="7", parent=leave)
        feishu.add(
            "Short", space="7", parent=top, shortcut_to=feishu.add("Pay", "leave", space="8")
        )
        for number in range(51):
            feishu.add(f"Map {number}", kind="mindnote", space="7")
        bot.configure(
            owners=["feishu:ou_owner"],
            groups=["feishu:oc_team"],
            libraries={"wiki": {"source": f"{SITE}/wiki/space/7"}},
        )
        bot.write("chats.json", {"feishu:oc_team": {"libraries": ["wiki"]}})
        bot.activate("feishu", enabled=True, env=feishu.env | {"FEISHU_STREAM": "often"})
        await bot.start()
        await feishu.connected()
        [notice] = await feishu.wait_for(1)
        assert notice.chat == "ou_owner" and "FEISHU_STREAM" in notice.text

        async def say(text, sender="ou_owner", **where):
            count = len(feishu.sent)
            await feishu.say(text, sender, **where)
            await feishu.wait_for(count + 1)
            await bot.settled()
            return feishu.sent[-1]

        async def use(text, sender, tool, then="Done.", mentions=(), **arguments):
            provider.script(Say(calls=[(tool, arguments)]), then)
            named = [mention_of(1, BOT, "PurrCat"), *mentions]
            await say(text, sender, chat="oc_team", group=True, mention=True, mentions=named)
            return provider.requests[-1].new_results[0]

        link, san = {"source": "web", "url": plan.url}, [mention_of(2, "ou_san", "张三")]
        text = f"读一下{plan.url} 告诉 @_user_2"
        assert "on Friday" in await use(text, "ou_ann", "Fetch", "@张三 周五发布", san, **link)
        assert [ping for each in feishu.sent for ping in each.notified] == ["<at id=ou_san>"]
        assert "cannot confirm" in await use(plan.url, "ou_bob", "Fetch", **link)

        async def finds(query, words):
            found = await use("look", "ou_bob", "Search", route="library", query=query)
            return words in found and found

        await say("/library refresh wiki")
        assert "Pay" not in await eventually(lambda: finds("leave", "25 days"))
        assert await eventually(lambda: finds("taxis", "repaid"))
        assert "25 days" in await use("open it", "ou_bob", "Fetch", source="web", url=leave.url)
        assert "mindnote" in (await say("/libraries wiki")).text

        leave.content, leave.edited = "Everyone has 30 days of leave.", leave.edited + 1
        feishu.calls.clear()
        await say("/library refresh wiki")
        await eventually(lambda: finds("leave", "30 days"))
        assert feishu.calls.count("GET docs/v1/content") == 1
        assert not any(token.encode() in bot.everything_stored() for token in feishu.tokens)
