"""The editor's page in real Chromium, against the service."""

import asyncio
import json
import re
import shutil
import sys

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from core.config.home import Home
from tests.fakes.bot import TOKEN, LocalBot, eventually
from tests.fakes.mcp_servers import mailbox
from tests.fakes.messenger import PATIENCE
from tests.fakes.models.provider import Provider
from tests.fakes.web.sites import Site
from tests.fakes.workflows import graph

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Chromium itself notes each request that is refused or lost.
REFUSED = re.compile(r"Failed to load resource: .*(status of (400|401|404|409)|DISCONNECTED)")
LAPTOP = {"width": 1280, "height": 720}
MARKUP = "<img src=x onerror=alert(1)>"
# The wires that pass behind a card, and those from different outputs that run along each other.
TANGLES = """() => {
    const cards = [...document.querySelectorAll(".card")].map((card) => card.style);
    const lines = [...document.querySelectorAll(".wire .line")].map((line) => {
        const length = Math.floor(line.getTotalLength() / 8) - 6;
        return Array.from({ length }, (_, i) => line.getPointAtLength(24 + 8 * i))
            .map(({ x, y }) => ({ x, y, from: line.getAttribute("d").split(/[LC]/)[0] }));
    });
    const hidden = ({ x, y }) => cards.some(({ left, top, height }) => {
        const [across, down] = [x - parseFloat(left), y - parseFloat(top)];
        return across > 0 && across < 208 && down > 0 && down < parseFloat(height);
    });
    const shared = (a, b) => a.filter((p) => b.some((q) =>
        p.from !== q.from && p.x === q.x && Math.abs(p.y - q.y) < 8)).length > 3;
    const tangled = lines.filter((a) => a.some(hidden) || lines.some((b) => shared(a, b)));
    return tangled.map(([first]) => first.from);
}"""

pytestmark = [
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed"),
    pytest.mark.asyncio(loop_scope="module"),
]
expect.set_options(timeout=PATIENCE * 1000)


class Editor:
    def __init__(self, page, bot):
        self.page, self.bot = page, bot
        self.panel, self.dialog = page.locator(".panel"), page.locator("dialog")
        self.cards, self.wires = page.locator(".card"), page.locator(".wire")

    async def open(self, name=""):
        code = (await self.bot.api("POST", "/api/editor/code"))[1]["code"]
        await self.page.goto(f"{self.bot.url}/editor#code={code}&graph={name}")
        await expect(self.page.locator(".canvas")).to_be_focused()

    def card(self, node):
        return self.page.locator(f'.card[data-id="{node}"]')

    def dot(self, node, side, port):
        return self.card(node).locator(f'[data-side={side}][data-port="{port}"] .dot')

    async def click(self, name, within=None):
        await (within or self.page).get_by_role("button", name=name, exact=True).first.click()

    async def select(self, node):
        await self.card(node).locator(".names").click()

    async def fill(self, label, text):
        await self.panel.get_by_label(label, exact=True).fill(text)

    async def edit(self, node, label, text):
        """Change a field of a node, and go back to the run."""
        await self.page.get_by_role("tab", name="Edit").click()
        await self.select(node)
        await self.fill(label, text)
        await self.page.get_by_role("tab", name="Runs").click()

    async def zoom(self):
        return int((await self.page.locator(".zoom").inner_text()).rstrip("%"))

    async def place(self, kind, x, y):
        row, canvas = self.page.locator(f"[data-type={kind}]"), self.page.locator(".canvas")
        await row.drag_to(canvas, target_position={"x": x, "y": y})

    async def wire(self, source, output, target, port):
        await self.dot(source, "outputs", output).drag_to(self.dot(target, "inputs", port))

    async def drop(self, source, output, target):
        await self.dot(source, "outputs", output).drag_to(self.card(target).locator(".names"))

    async def press(self, *keys):
        for key in keys:
            await self.page.keyboard.press(key)

    async def enter(self, text):
        await self.page.keyboard.type(text)
        await self.press("Enter")

    async def told(self, words):
        await expect(self.page.locator(".toast")).to_contain_text(words)

    async def state(self, node, state):
        await expect(self.card(node)).to_have_attribute("data-state", state)

    async def upload(self, content):
        file = {"name": "mine.json", "mimeType": "application/json", "buffer": content}
        await self.page.locator("input[type=file]").set_input_files(file)

    async def deployed(self, name):
        await expect(self.page.locator(".standing")).to_have_text("Deployed")
        return self.bot.read(f"graphs/{name}.json")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def editor(browser, tmp_path):
    home, complaints = Home(tmp_path / "home"), []
    async with Provider() as provider:
        bot = await LocalBot(home, provider).start()
        context = await browser.new_context(viewport={"width": 1440, "height": 900})
        page = await context.new_page()
        context.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("request", lambda r: bot.url in r.url or complaints.append(r.url))
        yield Editor(page, bot)
        await context.close()
        await bot.close()
    assert [each for each in complaints if not REFUSED.search(each)] == []


def saying(text="Hi"):
    node = {"id": "say", "type": "template_renderer", "config": {"template": text}}
    return {"name": "mine", "nodes": [node | {"position": [0, 0]}], "edges": []}


async def test_a_graph_drawn_with_the_mouse_is_run_from_the_chat_and_answered_on_the_page(editor):
    page = editor.page
    await editor.open()
    assert page.url == f"{editor.bot.url}/editor"
    await editor.place("task_input", 140, 120)
    await editor.place("template_renderer", 440, 120)
    await editor.fill("Template", "{{ 'Tea, ' ~ who }}?")
    await editor.place("human_intervention", 440, 380)
    await editor.place("task_output", 740, 380)
    await expect(editor.card("template").locator(".mild")).to_contain_text('feeds "who"')
    await editor.drop("input", "", "template")
    await editor.drop("input", "who", "template")
    await expect(editor.dialog).to_contain_text("Wire who to which input?")
    await editor.press("Escape")
    await editor.wire("template", "rendered_text", "human", "context_data")
    held, meant = (editor.dot("human", "inputs", to) for to in ("context_data", "prompt_message"))
    await held.drag_to(meant)
    await editor.drop("human", "human_reply", "output")
    await editor.select("human")
    await expect(editor.panel.locator(".overridden")).to_contain_text("Template › rendered_text")
    await expect(editor.dot("human", "inputs", "prompt")).to_have_count(0)
    await editor.wire("human", "human_reply", "template", "trigger")
    await editor.told("would make a cycle")
    await expect(editor.wires).to_have_count(3)
    await editor.click("Deploy")
    await editor.enter("tea")
    await editor.told("/run tea")
    assert [list(edge.values()) for edge in (await editor.deployed("tea"))["edges"]] == [
        ["input", "who", "template", "who"],
        ["template", "rendered_text", "human", "prompt_message"],
        ["human", "human_reply", "output", "human_reply"],
    ]

    await editor.bot.chat.say("/run tea who=Ann")
    await page.get_by_role("tab", name="Runs").click()
    await page.locator("[data-run]").click()
    await editor.state("human", "WAITING")
    await expect(page.locator(".question")).to_contain_text("Tea, Ann?")
    await page.get_by_label("Your answer").fill(MARKUP)
    await page.reload()
    await expect(page.get_by_label("Your answer")).to_have_value(MARKUP)
    await editor.click("Answer")
    await editor.state("output", "COMPLETED")
    await editor.select("human")
    await expect(editor.panel.locator("pre")).to_contain_text([MARKUP, "Tea, Ann?", MARKUP])
    await expect(editor.panel.locator(".log")).to_contain_text(MARKUP)
    await editor.bot.chat.gets("onerror")


async def test_a_graph_is_built_with_the_keyboard_alone(editor):
    await editor.open()
    for kind in ("value", "person", "python"):
        await editor.press("a")
        await editor.enter(kind)
    code = editor.panel.get_by_label("Code", exact=True)
    await expect(code).to_have_css("font-family", re.compile("monospace"))
    assert (await code.bounding_box())["width"] > 500
    await editor.press("Delete", "n", "Enter")
    await editor.page.keyboard.type(MARKUP)
    await editor.press("Escape", "w")
    await editor.enter("text")
    await editor.enter("prompt_message")
    await expect(editor.wires).to_have_count(1)
    await editor.press("ArrowRight", "Shift+ArrowDown", "Shift+ArrowDown", "?")
    await expect(editor.dialog).to_contain_text("Wire the selected node")
    await editor.press("Escape")
    await expect(editor.card("human")).to_be_focused()
    await expect(editor.card("string")).to_contain_text(MARKUP)
    await editor.panel.get_by_text("More").press("Enter")
    await editor.fill("Id", "asker")
    await editor.press("Control+s")
    await expect(editor.dialog).to_be_visible()
    await editor.enter("keys")
    saved = await editor.deployed("keys")
    first, second = saved["nodes"]
    assert second["position"][1] - first["position"][1] == 32
    assert list(saved["edges"][0].values()) == ["string", "text", "asker", "prompt_message"]

    typed = asyncio.Event()

    async def late(route):
        await typed.wait()
        await route.continue_()

    await editor.page.route("**/api/graphs", late)
    await editor.press("Shift+ArrowDown", "r")
    await expect(editor.dialog).to_contain_text("deployed first")
    await editor.press("Escape", "Control+o")
    await editor.enter("research")
    typed.set()
    await expect(editor.cards).to_have_count(12)
    assert editor.bot.read("graphs/keys.json") == saved
    assert await editor.page.evaluate(TANGLES) == []
    await editor.press("Control+o")
    await editor.enter("draft-review")
    await expect(editor.card("critique")).to_be_visible()
    assert await editor.page.evaluate(TANGLES) == []
    await editor.press("l")
    assert await editor.page.evaluate(TANGLES) == []
    assert await editor.zoom() >= 60


async def test_nodes_are_selected_moved_laid_out_and_deleted_and_it_can_all_be_undone(editor):
    page, mouse = editor.page, editor.page.mouse
    await editor.open("hello")
    before = await editor.card("ask").bounding_box()
    await editor.card("ask").locator(".names").hover()
    await mouse.down()
    await mouse.move(700, 100, steps=4)
    await mouse.up()
    assert await editor.card("ask").bounding_box() != before
    await editor.click("Undo")
    assert await editor.card("ask").bounding_box() == before
    await page.keyboard.down("Shift")
    await mouse.move(215, 70)
    await mouse.down()
    await mouse.move(1100, before["y"] + 10)
    await mouse.up()
    await page.keyboard.up("Shift")
    await editor.click("Zoom in")
    await editor.press("Delete")
    await expect(editor.cards).to_have_count(5)
    await editor.press("Control+z", "Control+y", "Control+z", "l")
    await expect(editor.wires).to_have_count(12)
    boxes = [await editor.card(node).bounding_box() for node in ("in", "greet", "ask")]
    assert [box["x"] for box in boxes] == sorted({box["x"] for box in boxes})
    await mouse.move(700, 100)
    await mouse.wheel(0, 100)
    await page.keyboard.down("Control")
    await mouse.wheel(0, -100)

    async def larger():
        return (await editor.card("in").bounding_box())["width"] > boxes[0]["width"]

    await eventually(larger)


async def test_a_fault_is_shown_on_its_node_and_nothing_is_saved(editor):
    editor.bot.write("nodes/mine/mine.json", {"inputs": {"a_b": {"required": True}}})
    code = "class Node(BaseNode):\n async def execute(self, inputs, context): return {}"
    editor.bot.write("nodes/mine/node.py", f"from core.harness.base import BaseNode\n{code}")
    await editor.open("hello")
    await editor.page.locator("[data-type=mine]").click()
    await editor.click("Deploy")
    await editor.told("Not deployed")
    await expect(editor.page.locator("[data-faulty]")).to_contain_text(['required input "a_b"'])
    assert editor.bot.read("graphs/hello.json") == {}
    remark = editor.card("mine").locator(".remark")
    assert await remark.evaluate("(it) => it.scrollHeight <= it.clientHeight")
    await editor.click("中文")
    await expect(editor.card("mine")).to_contain_text(re.compile("[一-鿿].*a_b"))
    await editor.select("greet")
    await expect(editor.panel.get_by_label("模板", exact=True)).to_be_visible()


async def test_unknown_keys_and_large_numbers_survive_an_edit_and_an_export(editor):
    odd = {"big": 2**70 + 1, "one": 1.0, "__proto__": {"constructor": [None]}}
    data = {"global_vars": [{"name": "a", **odd}], **odd}
    nodes = [{"id": "in", "type": "task_input", "position": {"x": 0, "y": 0, **odd}, "data": data}]
    nodes += [{"id": "to", "type": "string", "position": [320, 0], **odd}]
    edge = {"source": "in", "sourceHandle": "a", "target": "to", "targetHandle": "value", **odd}
    written = {"nodes": nodes, "edges": [edge], "global_schema": {"a": odd}, **odd}
    editor.bot.write("graphs/odd.json", written)
    await editor.open("odd")
    await editor.select("in")
    await editor.press("Shift+ArrowDown")
    await editor.click("Add")
    await editor.fill("Inputs 2 Name", "b")
    await editor.page.reload()
    await editor.told("changes are back")
    await editor.click("Deploy")
    nodes[0]["position"]["y"] = 16
    data["global_vars"].append({"name": "b"})
    assert json.dumps(await editor.deployed("odd")) == json.dumps(written)
    async with editor.page.expect_download() as download:
        await editor.click("Export JSON")
    assert json.loads((await (await download.value).path()).read_text()) == written


async def test_an_import_says_why_it_is_invalid_and_replaces_no_graph_unasked(editor):
    editor.bot.write("graphs/mine.json", saying("old"))
    await editor.open()
    for content, why in ((b'{"nodes": [],\n}', "line 2"), (b'{"nodes": [{"id": 1}]}', "type")):
        await editor.upload(content)
        await editor.told(why)
    await editor.upload(json.dumps(saying("你好"), ensure_ascii=False).encode("utf-16"))
    await expect(editor.card("say")).to_contain_text("你好")
    assert not await editor.page.locator(".toast").count()
    await editor.click("Deploy")
    await expect(editor.dialog).to_contain_text("already is a graph")
    assert editor.bot.read("graphs/mine.json") == saying("old")
    await editor.click("Overwrite")
    assert await editor.deployed("mine") == saying("你好")


async def test_work_outlives_a_lost_connection_and_a_file_that_changed_asks_first(editor):
    page = editor.page
    editor.bot.write("graphs/mine.json", saying())
    await editor.open("mine")
    await page.context.set_offline(True)
    await editor.select("say")
    await editor.fill("Template", "{{ late }}")
    await editor.click("Deploy")
    await editor.told("cannot be reached")
    await page.context.set_offline(False)
    await expect(editor.dot("say", "inputs", "late")).to_be_visible()
    await expect(page.get_by_text("cannot be reached")).to_have_count(0)
    editor.bot.write("graphs/mine.json", saying("theirs"))
    await editor.told("was changed elsewhere")
    await page.reload()
    await expect(editor.card("say")).to_contain_text("{{ late }}")
    await editor.click("Deploy")
    await expect(editor.dialog).to_contain_text("has changed since")
    await editor.click("Drop mine and load it")
    await expect(editor.card("say")).to_contain_text("theirs")
    assert await editor.deployed("mine") == saying("theirs")
    editor.bot.write("graphs/mine.json", saying("newer") | {"global_schema": {"city": {}}})
    await editor.click("Run")
    await expect(editor.dialog.get_by_label("city")).to_be_focused()
    await expect(editor.card("say")).to_contain_text("newer")


async def test_a_run_is_retried_rolled_back_instructed_and_cancelled_on_the_page(editor):
    page = editor.page
    await editor.open("hello")
    default, kind = (editor.panel.get_by_label(each, exact=True) for each in ("Default", "Type"))
    await kind.select_option("number")
    await default.press_sequentially("2026-12-25")
    await editor.click("Deploy")
    await editor.told("“2026-12-25” was not taken")
    await editor.select("in")
    await editor.fill("Inputs 1 Name", "")
    await page.keyboard.type("guest")
    await editor.press("Escape", "Escape")
    await expect(default).to_have_value("")
    await kind.select_option("string")
    await default.press_sequentially("2026-12-25")
    await editor.select("greet")
    await editor.fill("Template", "{{ who }} {{ 1 / 0 }}")
    await editor.click("Deploy and run")
    await editor.enter("Ann")
    await editor.click("Replace hello")
    await editor.state("greet", "ERROR")
    declared = (await editor.deployed("hello"))["global_schema"]
    assert {name: each["default"] for name, each in declared.items()} == {"guest": "2026-12-25"}
    await expect(page.locator(".failure")).to_contain_text("zero")
    await editor.edit("greet", "Template", "Mended, {{ who }}")
    await editor.click("Deploy and retry")
    await expect(page.locator(".question")).to_contain_text("Mended, Ann")
    await editor.click("Tea 茶")
    await editor.state("other", "SKIPPED")
    await editor.select("ask")
    await page.get_by_label("An instruction for this node").fill("Cocoa")
    await editor.click("Inject")
    await editor.state("tea", "SKIPPED")
    await editor.click("Roll back")
    await expect(editor.dialog).to_contain_text("will be cleared and run again")
    await editor.click("Roll back", editor.dialog)
    await editor.state("ask", "WAITING")
    await page.set_viewport_size({"width": 1024, "height": 600})
    await editor.click("Show everything")
    assert (await editor.card("ask").locator(".chip").bounding_box())["height"] >= 12
    await editor.click("Cancel the run")
    await expect(editor.panel.get_by_role("status")).to_contain_text("Cancelled")


def claim(limit):
    """A claim is paid if its amount, divided among `people`, is over the limit."""
    nodes = {
        "in": ("task_input", {"global_vars": ["amount", "who", "why"]}),
        "people": ("string", {"value": "0"}),
        "share": ("template_renderer", {"template": "{{ amount | int // people }}"}),
        "if": ("if_else_router", {"operator": ">", "var_b": limit}),
        "say": ("template_renderer", {"template": "Pay {{ sum }}"}),
        "output": ("task_output", {"target_vars": ["text"]}),
    }
    wires = ["in.amount > share.amount", "people.number > share.people"]
    wires += [
        "share.rendered_text > if.var_a",
        "if.True > say.sum",
        "say.rendered_text > output.text",
    ]
    made = graph(nodes, *wires, global_schema={"amount": {}, "who": {}, "why": {}})
    for column, node in enumerate(made["nodes"]):
        node["position"] = [296 * column, 0]
    return made


async def test_a_graph_is_mended_while_it_runs_then_copied_and_deleted(editor):
    page, bot, panel = editor.page, editor.bot, editor.panel
    bot.write("graphs/claim.json", claim("500"))
    await page.set_viewport_size(LAPTOP)
    await editor.open("claim")
    await editor.click("Lay out, to read it larger")
    assert await editor.zoom() >= 90
    await expect(editor.card("if")).to_contain_text(re.compile("trigger.*is more than 500"))

    await editor.select("in")
    for _ in ("why", "who"):
        await panel.get_by_role("button", name="Remove", exact=True).last.click()
    await editor.click("Deploy and run")
    await editor.enter("100")
    await editor.state("share", "ERROR")
    assert list((await editor.deployed("claim"))["global_schema"]) == ["amount"]
    await editor.click("Retry")
    await expect(page.locator(".failure")).to_contain_text("failed again, in the same way")

    await editor.edit("people", "Value", "2")
    await editor.click("Deploy and retry")
    await editor.click("Run on from “people”")
    await expect(page.locator(".unanswered")).to_contain_text("“If” gave nothing at True")
    await editor.edit("if", "Compared with", "5")
    await editor.click("Roll back")
    await editor.click("Use my changes")
    await expect(page.locator(".result")).to_contain_text("Pay 50")
    await expect(panel.get_by_role("heading", name="If")).to_be_visible()

    await page.get_by_role("tab", name="Edit").click()
    await editor.press("Escape", "Escape")
    await panel.get_by_label("Type", exact=True).select_option("number")
    await page.get_by_label("Graph name").fill("copy")
    await editor.click("Deploy")
    await editor.deployed("copy")
    await expect(page.locator(".card[data-state], .result")).to_have_count(0)
    await editor.click("Run")
    await editor.click("Start")
    await expect(page.locator(".result")).to_contain_text("Pay 50")
    assert [run["graph_name"] for run in (await bot.api("GET", "/api/tasks"))[1]] == [
        "copy",
        "claim",
    ]

    await editor.click("Delete this graph")
    await editor.click("Delete", editor.dialog)
    await editor.told("state/edited")
    await expect(editor.cards).to_have_count(0)
    assert bot.read("graphs/copy.json") == {} != bot.read("graphs/claim.json")


async def test_an_approval_is_built_with_the_mouse_and_its_child_run_is_followed(editor):
    page, bot, panel = editor.page, editor.bot, editor.panel
    filing = {
        "in": ("task_input", {"global_vars": ["sum", "desk"]}),
        "wait": ("delay", {"seconds": 0.01}),
        "note": ("template_renderer", {"template": "{{ sum }} at {{ desk }}"}),
        "out": ("task_output", {"target_vars": ["entry"]}),
    }
    wires = "in.sum > note.sum", "in.desk > note.desk", "wait.done > note.trigger"
    bot.write("graphs/filing.json", graph(filing, *wires, "note.rendered_text > out.entry"))
    bot.provider.script('{"sum": 42}')
    await bot.chat.ask("/tasks")  # The owner's chat is known from then on.
    await page.set_viewport_size(LAPTOP)
    await editor.open()

    async def add(kind, **fields):
        await page.locator(f"[data-type={kind}]").click()
        for label, text in fields.items():
            await editor.fill(label, text)

    async with Site() as bank:
        bot.configure(fetch_allow=[bank.host])
        await add("task_input")
        await add("llm_call", Prompt="Read {{ receipt }}")
        await editor.click("Add", panel)
        await editor.fill("Fields 1 Name", "sum")
        await panel.get_by_label("Fields 1 Type").select_option(label="Number")
        await editor.wire("input", "", "llm", "receipt")
        await add("human_intervention", Question="Pay this?")
        await panel.get_by_role("combobox", name="Who may answer").select_option("people")
        for group, typed in (("Who may answer", "owner"), ("Choices", "Approve"), ("Form", "code")):
            await editor.click("Add", panel.get_by_role("group", name=group, exact=True))
            await page.keyboard.type(typed)
        await editor.wire("llm", "sum", "human", "context_data")
        await add("http_request", Address=bank.serve("/pay", status=503) + "?ok={{ word }}")
        await panel.get_by_text("If it fails").click()
        await editor.fill("Retries", "1")
        await editor.fill("Pause before a retry", "0")
        await editor.wire("human", "code", "http", "word")
        await add("subgraph")
        await panel.get_by_label("Graph", exact=True).select_option("filing")
        await editor.fill("desk", "the till")
        await editor.wire("llm", "sum", "subgraph", "sum")
        await editor.wire("http", "on_error", "subgraph", "trigger")
        await add("send_message", Text="Pay by hand: {{ entry }}")
        await expect(editor.dot("send", "inputs", "entry")).to_be_visible()
        await editor.drop("subgraph", "entry", "send")
        await expect(editor.wires).to_have_count(6)
        assert await editor.zoom() >= 75

        await editor.card("subgraph").locator(".names").dblclick()
        await expect(editor.card("note")).to_be_visible()
        await editor.click("‹ Untitled")
        await page.get_by_label("Graph name").fill("expense")
        await editor.click("Deploy and run")
        await editor.enter("Soup, 42")
        await editor.state("human", "WAITING")
        await panel.get_by_role("textbox", name="code").fill("yes")
        await editor.click("Approve")
        await bot.chat.gets("Pay by hand: 42 at the till")
        assert [request.query["ok"] for request in bank.requests] == ["yes", "yes"]
    await editor.state("http", "HANDLED")
    await editor.select("subgraph")
    await panel.locator("[data-run]").click()
    await expect(page.locator(".result")).to_contain_text("42 at the till")
    await editor.state("wait", "COMPLETED")
    await panel.get_by_role("button", name="Part of run").click()
    await editor.state("send", "COMPLETED")


async def test_a_form_offers_names_and_a_wire_reaches_a_tucked_input(editor, tmp_path):
    page = editor.page
    mail = {"command": sys.executable, "args": [mailbox.__file__, str(tmp_path / "sent")]}
    editor.bot.write("mcp_config.json", {"mcpServers": {"mail": mail}})

    async def offers(label, name):
        box = editor.panel.get_by_label(label, exact=True)
        await page.evaluate("document.activeElement.blur(); dispatchEvent(new Event('focus'))")
        await box.click()
        return name in await box.evaluate("(it) => [...it.list?.options ?? []].map(o => o.value)")

    await editor.open()
    await page.locator("[data-type=mcp_call]").click()
    await editor.fill("Server", "Mail")
    await eventually(lambda: offers("Tool", "send"))
    await page.locator("[data-type=http_request]").click()
    await editor.dot("mcp", "outputs", "text").drag_to(editor.card("http").locator(".tucked"))
    await editor.enter("body")
    await expect(editor.card("http").locator(".wired[data-port=body]")).to_be_visible()


async def test_failed_items_are_retried_and_a_new_wire_for_a_failure_needs_a_new_run(editor):
    page, bot = editor.page, editor.bot

    def write_child(template):
        nodes = {
            "in": ("task_input", {"global_vars": ["item"]}),
            "sum": ("template_renderer", {"template": template}),
        }
        bot.write("graphs/one.json", graph(nodes, "in.item > sum.n"))

    write_child("{{ 6 // n }}")
    nodes = {
        "each": ("for_each", {"graph": "one", "items": [1, 0, 0]}),
        "ask": ("human_intervention", {"answered_by": ["owner"], "fields": [{"name": "why"}]}),
    }
    bot.write("graphs/all.json", graph(nodes, "each.results > ask.context_data"))
    await bot.chat.ask("/tasks")  # The owner's chat is known from then on.
    await editor.open("all")
    await editor.click("Run")
    await editor.click("Start")
    await editor.state("each", "ERROR")
    await editor.wire("each", "errors", "ask", "trigger")
    await editor.click("Deploy and retry")
    await editor.click("Start a new run")
    await editor.click("Start")
    await editor.state("ask", "WAITING")
    why = editor.panel.get_by_role("textbox", name="why")
    await why.fill(MARKUP)
    await page.reload()
    await page.get_by_role("tab", name="Runs").click()
    await expect(why).to_have_value(MARKUP)
    await editor.select("each")
    await editor.click("Retry the 2 that failed")
    await expect(editor.panel).to_contain_text("2 failed again")
    write_child("{{ 6 + n }}")
    await editor.click("Retry the 2 that failed")
    await expect(editor.panel.locator("[data-run] .chip")).to_have_text(["Done"] * 3)


async def test_a_draft_outlives_a_second_tab_a_deleted_graph_and_a_full_storage(editor):
    page = editor.page
    editor.bot.write("graphs/mine.json", saying())
    other = Editor(await page.context.new_page(), editor.bot)
    for tab, text in ((editor, "first"), (other, "second")):
        await tab.open("mine")
        await tab.select("say")
        await tab.fill("Template", text)
        await tab.page.reload()
        await tab.told("changes are back")
    await other.page.close()
    await page.reload()
    await expect(editor.card("say")).to_contain_text("first")
    await editor.click("Delete this graph")
    await editor.click("Delete", editor.dialog)
    await editor.told("state/edited")
    await editor.press("Control+o")
    await expect(editor.dialog.get_by_role("button", name="mine")).to_have_count(2)
    await editor.enter("mine")
    await expect(editor.card("say")).to_contain_text("second")

    await page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error(); }; }")
    await editor.select("say")
    await editor.fill("Template", "third")
    await editor.click("New graph")
    await expect(page.locator(".toast.refused")).to_contain_text("no room")
    await expect(editor.card("say")).to_contain_text("third")


async def test_no_draft_and_no_bundled_graph_is_lost_by_a_slip(editor):
    page, bot = editor.page, editor.bot
    other = Editor(await page.context.new_page(), bot)
    for tab, kind in ((editor, "string"), (other, "if_else_router")):
        await tab.open()
        await tab.page.locator(f"[data-type={kind}]").click()
        await tab.page.reload()
        await tab.told("changes are back")
    await other.page.close()
    await editor.press("Control+z")
    await editor.click("中文")
    await expect(editor.cards.locator("b")).to_have_text([re.compile("^[一-鿿]+$")])
    await expect(editor.card("string")).to_be_visible()
    await editor.click("新建工作流")
    await editor.click("打开工作流")
    await expect(editor.dialog.get_by_text("未命名")).to_have_count(2)
    await editor.enter("hello")
    await editor.select("choose")
    await editor.panel.get_by_label("判断方式", exact=True).select_option(label="包含")
    await editor.press("Control+s")
    await editor.click("部署为副本")
    await editor.told("/run 我的-hello")
    assert bot.read("graphs/hello.json") == {}
    assert '"operator": "contains"' in json.dumps(bot.read("graphs/我的-hello.json"))


async def test_without_a_good_code_the_page_asks_for_the_token_and_does_not_keep_it(editor):
    page = editor.page
    await page.goto(f"{editor.bot.url}/editor#code=old&graph=hello")
    await expect(editor.dialog).to_contain_text("has been used")
    await editor.enter("wrong")
    await expect(editor.dialog).to_contain_text("not the admin token")
    await page.get_by_label("Admin token").fill(TOKEN)
    await editor.press("Enter")
    await expect(editor.cards).to_have_count(8)
    assert TOKEN not in await page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    editor.bot.configure(admin={"port": 0, "token": f"new-{TOKEN}"})
    await expect(editor.dialog).to_contain_text("paste the admin token")


async def test_a_draft_is_stored_without_its_env_and_gets_it_back(editor):
    page, written = editor.page, saying() | {"env": {"KEY": "planted"}}
    editor.bot.write("graphs/mine.json", written)
    await editor.open("mine")
    await editor.select("say")
    await editor.fill("Template", "later")
    await page.reload()
    await editor.told("changes are back")
    stored = await page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert "later" in stored and "planted" not in stored
    await editor.click("Deploy")
    assert (await editor.deployed("mine"))["env"] == written["env"]

    older = json.dumps({"name": "old", "stamp": "", "graph": written})
    await page.evaluate("(draft) => localStorage.setItem('purrcat.draft.old', draft)", older)
    await page.reload()
    await expect(editor.card("say")).to_be_visible()
    stored = await page.evaluate("localStorage.getItem('purrcat.draft.old')")
    assert "say" in stored and "planted" not in stored
