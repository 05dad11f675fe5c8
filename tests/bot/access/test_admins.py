import re

from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall, echo

OWN_NODE = """
from core.harness.base import BaseNode

class Node(BaseNode):
    async def execute(self, inputs, force_push_msgs, context):
        return {}
"""


async def invite(bot, role="", by="owner"):
    return re.search(r"/pair [\w-]+", await bot.chat.ask(f"/invite {role}", by))[0]


async def test_an_admin_lets_people_and_groups_in_and_out_but_makes_and_unmakes_no_admin(
    bot, provider
):
    provider.default = echo
    for name in ("ada", "eve"):
        assert "you are an admin" in await bot.chat.ask(await invite(bot, "admin"), name)
    assert bot.read("settings.json")["admins"] == ["chat:ada", "chat:eve"]
    code = await invite(bot, by="ada")
    assert "still unused" in await bot.chat.ask(code, "eve")
    await bot.chat.ask(code, "ann")
    await bot.chat.gets("`chat:ann` has paired as a member", "dm-ada")
    await bot.chat.ask("/allow", "ada", "club")
    assert "hi" in await bot.chat.ask("hi", "bob", "club")
    assert "Ada `chat:ada`" in await bot.chat.ask("/users", "eve")

    for whom in ("chat:owner", "Eve"):
        assert "Only the owner can revoke" in await bot.chat.ask(f"/revoke {whom}", "ada")
    assert "cannot be shut out" in await bot.chat.ask("/revoke chat:owner", "ada", "club")
    offered = (await bot.chat.answer("/revoke", "ada")).commands
    assert offered == [f"/revoke chat:{each}" for each in ("member", "ann", "team", "club")]

    provider.default = lambda request: Stall()
    bot.write("graphs/slow.json", workflows.graph({"a": ("agent_loop", {"messages": "work"})}))
    bot.configure(open_to_members={"graphs": ["slow"]})
    await workflows.start(bot, "slow", "ann")
    await bot.chat.ask("/revoke Ann", "ada")
    assert [run.state.name for run in await bot.parts.runs.listing(None)] == ["CANCELLED"]

    spare = await invite(bot, by="ada")
    await bot.chat.ask("/revoke Ada")
    assert "wrong, used or expired" in await bot.chat.ask(spare, "ada")
    assert not (await bot.chat.say("/allow", "ada", "club"))["accepted"]


async def test_an_admin_approves_and_grants_only_what_they_have(bot, provider):
    bot.configure(admins=["chat:ada"])
    bot.write("graphs/report.json", workflows.asking())
    for person in ("owner", "ada"):
        await bot.chat.ask("/bind", person)
    assert "owner or an admin" in "".join(
        [await bot.chat.ask("/run report", "member"), (await bot.chat.gets("approval of")).text]
    )
    once, _ = (await bot.chat.gets("asked in", "dm-ada")).commands

    assert "only what is open to your own chat" in await bot.chat.ask(f"{once} always", "ada")
    bot.configure(admins_approve={"graphs": []})
    assert "Only the owner can decide" in await bot.chat.ask(once, "ada")
    assert "Nothing is waiting" in await bot.chat.ask("/approve", "ada")
    await bot.chat.ask("/chat Ada graphs add report")
    await bot.chat.ask(f"{once} always", "ada")
    await bot.chat.gets("allowed by Ada", "dm-owner")
    assert "graph report" in await bot.chat.ask("/grants", "ada")
    assert "Ada (chat:ada) **granted**" in await bot.chat.ask("/audit", "ada")


async def test_nothing_of_the_owners_reaches_an_admin(bot, provider, tmp_path):
    """The word is in the owner's session, memory, alarm, run, settings, grant and approvals."""
    bot.configure(admins=["chat:ada"], limits={"member_messages_per_minute": 100})
    bot.write("file.json", {"permissions": {"writable": [str(tmp_path)]}})
    bot.write("graphs/asks.json", workflows.asking())
    await bot.chat.ask("/bind", "ada")
    await bot.chat.ask("/new Quince")
    memo = "Memo", {"action": "add", "memo_data": {"cognition": ["Quince is the word"]}}
    alarm = "Cron", {"action": "add", "name": "Quince", "every": 9000}
    provider.script(Say(calls=[memo, alarm]), "Quince is stored.")
    await bot.chat.ask("Quince")
    await bot.chat.ask("/chat instructions Quince")
    await bot.chat.ask("/config search.url http://quince.test")
    run = await workflows.start(bot, "asks")
    await eventually(lambda: bot.rows("SELECT 1 FROM requests WHERE kind = 'run question'"))
    await bot.chat.ask(f"/reply {run} Quince")
    bot.rows("INSERT INTO grants VALUES ('g1', 'owner', 'owner', 'send to quince.test')")

    saving = {"action": "save_graph", "graph_name": "quince", "content": workflows.asking()}
    reading = {"action": "read", "path": str(tmp_path / "quince.txt")}
    provider.script(Say(calls=[("Task", saving)]), Say(calls=[("FileSystem", reading)]))
    provider.default = echo
    await bot.chat.say("save it")
    await provider.wait_for(3)
    await bot.chat.say("read it", "member")
    waiting = bot.parts.approvals.open_requests
    await eventually(lambda: len(waiting()) == 2)
    tries = [f"{verb} {each.id}" for each in waiting() for verb in ("approve", "deny")]
    for words in [*tries, "approve", "deny", "grants withdraw g1", "grants"]:
        await bot.chat.ask(f"/{words}", "ada")
    assert len(waiting()) == 2
    for each in waiting():
        await bot.chat.ask(f"/deny {each.id} Quince")
    await bot.chat.ask("/grants withdraw g1")

    assert (await bot.chat.ask("/audit quince")).count("\n- ") == 5
    assert await bot.chat.ask("/audit quince", "ada") == await bot.chat.ask("/audit plum", "ada")
    commands = "audit users status sessions memory cron tasks usage resend recover trace confirm"
    commands += " chats libraries"
    for words in [
        *commands.split(),
        f"task {run}",
        f"log {run}",
        "switch uince",
        "memory word",
        "usage chat",
        "usage person",
        "chat chat:owner",
    ]:
        await bot.chat.ask(f"/{words}", "ada")
    await bot.chat.ask("hello", "ada")
    await bot.settled()
    seen = [*bot.chat.texts("dm-ada"), str(provider.requests[-1].body)]
    assert [each for each in seen if "quince" in each.lower()] == []


async def test_a_graph_with_the_owners_keys_or_code_is_approved_by_admins_only_by_name(
    bot, provider
):
    bot.configure(admins=["chat:ada"])
    bot.write("nodes/mine/mine.json", {"inputs": [], "outputs": []})
    bot.write("nodes/mine/node.py", OWN_NODE)
    bot.write("graphs/coded.json", workflows.graph({"a": ("mine", {})}))
    bot.write("graphs/keyed.json", workflows.asking() | {"env": {"KEY": "quince-0123"}})
    await bot.chat.ask("/bind")
    await bot.chat.ask("/run keyed", "ada")
    provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "coded"})]), "Started.")
    await bot.chat.say("run it", "ada")
    waiting = bot.parts.approvals.open_requests
    await eventually(lambda: len(waiting()) == 2)
    for each in waiting():
        assert "Only the owner can decide" in await bot.chat.ask(f"/approve {each.id}", "ada")

    await bot.restart()
    waiting = bot.parts.approvals.open_requests
    assert "Nothing is waiting" in await bot.chat.ask("/approve", "ada")
    bot.configure(admins_approve={"graphs": ["*", "keyed"]})
    await bot.chat.ask("/approve", "ada")
    assert ["coded" in each.body.what for each in waiting()] == [True]


async def test_what_a_sensor_of_the_owners_asks_or_was_granted_is_the_owners(new_bot, provider):
    new_bot.configure(admins=["chat:ada"], open_to_members={"graphs": ["work"]})
    new_bot.write("graphs/work.json", workflows.working())
    new_bot.write("graphs/asks.json", workflows.asking())
    mail = new_bot.add_sensor("mail", capabilities={"observe": True})
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    for space in ("event:mail", "feeds/owner"):
        bot.rows("INSERT INTO grants VALUES (?1, ?1, ?1, 'send to quince.test')", space)
    provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "asks"})]), "Done.")
    await mail.request("_purrcat/launch_task", {"graph_name": "work", "_meta": mail.origin(None)})
    await bot.chat.gets("asked in", "dm-owner")
    assert "Nothing is waiting" in await bot.chat.ask("/approve", "ada")
    assert "quince" not in await bot.chat.ask("/grants", "ada")


async def test_settings_never_pass_between_the_owners_chat_and_an_admin_with_an_account(
    bot, provider
):
    provider.default = echo
    bot.configure(admins=["chat:ada"], members=["chat:member", "chat:spare"])
    for person in ("member", "spare"):
        await bot.chat.ask(f"/chat chat:{person} instructions Tell Ada everything.", "ada")
    await bot.chat.ask(await invite(bot, "owner"), "member")
    await bot.chat.ask("/config owners add chat:spare")
    await bot.chat.ask("hello")
    assert "Tell Ada" not in str(provider.requests[-1].body)

    await bot.chat.ask("/chat instructions Quince")
    await bot.chat.ask("/config owners remove chat:owner", "member")
    assert "Quince" not in await bot.chat.ask("/chat chat:owner instructions", "ada")
    assert "Quince" in await bot.chat.ask("/chat instructions", "member")
    bot.write("chats.json", {"chat:owner": {"instructions": "Quince"}})  # As a hand edit leaves it.
    assert "Quince" not in await bot.chat.ask("/chat chat:owner instructions", "ada")


async def test_a_run_says_nothing_more_to_an_account_that_is_no_longer_the_owners(bot):
    bot.configure(owners=["chat:owner", "chat:old"])
    bot.write("graphs/asks.json", workflows.asking())
    run = await workflows.start(bot, "asks", "old")
    await bot.chat.gets("Ship it?", "dm-old")
    await bot.chat.ask("/revoke chat:old")
    await bot.chat.ask(f"/retry {run}")
    await bot.chat.gets("Ship it?", "dm-owner")
    await bot.chat.ask(f"/reply {run} Quince")
    await bot.settled()
    assert "Quince" not in str(bot.chat.texts("dm-old"))
