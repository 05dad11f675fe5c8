"""The editor's page in real Chromium, against the service."""

import json
import re
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from core.config.home import Home
from tests.fakes.bot import TOKEN, LocalBot, eventually
from tests.fakes.messenger import PATIENCE
from tests.fakes.provider import Provider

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
REFUSED = re.compile(r"Failed to load resource: .*(status of (400|401|409)|DISCONNECTED)")
MARKUP = "<img src=x onerror=alert(1)>"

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

    async def open(self, graph=""):
        code = (await self.bot.api("POST", "/api/editor/code"))[1]["code"]
        await self.page.goto(f"{self.bot.url}/editor#code={code}&graph={graph}")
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

    async def place(self, kind, x, y):
        row, canvas = self.page.locator(f"[data-type={kind}]"), self.page.locator(".canvas")
        await row.drag_to(canvas, target_position={"x": x, "y": y})

    async def wire(self, source, output, target, port):
        await self.dot(source, "outputs", output).drag_to(self.dot(target, "inputs", port))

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
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("request", lambda r: bot.url in r.url or complaints.append(r.url))
        yield Editor(page, bot)
        await page.close()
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
    await editor.click("Add")
    await editor.fill("global_vars 1 name", "who")
    await editor.place("template_renderer", 440, 120)
    await editor.fill("template", "{{ 'Tea, ' ~ who }}?")
    await editor.place("human_intervention", 440, 380)
    await editor.place("task_output", 740, 380)
    await editor.click("Add")
    await editor.fill("target_vars 1 name", "said")
    await editor.wire("input", "who", "template", "who")
    await editor.wire("template", "rendered_text", "human", "prompt_message")
    await editor.wire("human", "human_reply", "output", "said")
    await editor.wire("human", "human_reply", "template", "trigger")
    await editor.told("would make a cycle")
    await expect(editor.wires).to_have_count(3)
    await editor.click("Deploy")
    await editor.enter("tea")
    await editor.told("/run tea")

    await editor.bot.chat.say("/run tea who=Ann")
    await page.get_by_role("tab", name="Runs").click()
    await page.locator("[data-run]").click()
    await editor.state("human", "WAITING")
    await expect(page.locator(".question")).to_contain_text("Tea, Ann?")
    await page.get_by_label("Your answer").fill(MARKUP)
    await editor.click("Answer")
    await editor.state("output", "COMPLETED")
    await editor.select("human")
    await expect(editor.panel.locator("pre")).to_have_text(["Tea, Ann?", MARKUP, "null"])
    await expect(editor.panel.locator(".log")).to_contain_text(MARKUP)
    await editor.bot.chat.gets("onerror")


async def test_a_graph_is_built_with_the_keyboard_alone(editor):
    await editor.open()
    for kind in ("value", "person", "python"):
        await editor.press("a")
        await editor.enter(kind)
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
    await editor.press("Control+s")
    await editor.enter("keys")
    saved = await editor.deployed("keys")
    first, second = saved["nodes"]
    assert second["position"][1] - first["position"][1] == 32
    assert list(saved["edges"][0].values()) == ["string", "text", "human", "prompt_message"]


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
    await editor.press("Delete")
    await expect(editor.cards).to_have_count(5)
    await editor.press("Control+z", "Control+y", "Control+z", "l")
    await expect(editor.wires).to_have_count(12)
    boxes = [await editor.card(node).bounding_box() for node in ("in", "ask", "tea", "out")]
    assert [box["x"] for box in boxes] == sorted({box["x"] for box in boxes})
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
    await editor.click("中文")
    await expect(editor.card("mine")).to_contain_text(re.compile("[一-鿿].*a_b"))


async def test_unknown_keys_and_large_numbers_survive_an_edit_and_an_export(editor):
    odd = {"big": 2**70 + 1, "one": 1.0, "__proto__": {"constructor": [None]}}
    data = {"global_vars": [{"name": "a", **odd}], **odd}
    nodes = [{"id": "in", "type": "task_input", "position": {"x": 0, "y": 0, **odd}, "data": data}]
    nodes += [{"id": "to", "type": "string", "position": [320, 0], **odd}]
    edge = {"source": "in", "sourceHandle": "a", "target": "to", "targetHandle": "value", **odd}
    graph = {"nodes": nodes, "edges": [edge], "global_schema": {"a": odd}, **odd}
    editor.bot.write("graphs/odd.json", graph)
    await editor.open("odd")
    await editor.select("in")
    await editor.press("Shift+ArrowDown")
    await editor.click("Add")
    await editor.fill("global_vars 2 name", "b")
    await editor.page.reload()
    await editor.told("changes are back")
    await editor.click("Deploy")
    nodes[0]["position"]["y"] = 16
    data["global_vars"].append({"name": "b"})
    assert json.dumps(await editor.deployed("odd")) == json.dumps(graph)
    async with editor.page.expect_download() as download:
        await editor.click("Export JSON")
    assert json.loads((await (await download.value).path()).read_text()) == graph


async def test_an_import_says_why_it_is_invalid_and_replaces_no_graph_unasked(editor):
    editor.bot.write("graphs/mine.json", saying("old"))
    await editor.open()
    for content, why in ((b'{"nodes": [],\n}', "line 1"), (b'{"nodes": [{"id": 1}]}', "type")):
        await editor.upload(content)
        await editor.told(why)
    await editor.upload(json.dumps(saying("你好"), ensure_ascii=False).encode("utf-16"))
    await expect(editor.card("say")).to_contain_text("你好")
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
    await editor.fill("template", "{{ late }}")
    await editor.click("Deploy")
    await editor.told("cannot be reached")
    await page.context.set_offline(False)
    await expect(editor.dot("say", "inputs", "late")).to_be_visible()
    editor.bot.write("graphs/mine.json", saying("theirs"))
    await page.reload()
    await expect(editor.card("say")).to_contain_text("{{ late }}")
    await editor.click("Deploy")
    await expect(editor.dialog).to_contain_text("has changed since")
    await editor.click("Drop mine and load it")
    await expect(editor.card("say")).to_contain_text("theirs")
    assert await editor.deployed("mine") == saying("theirs")


async def test_a_run_is_retried_rolled_back_instructed_and_cancelled_on_the_page(editor):
    page = editor.page
    await editor.open("hello")
    await editor.select("greet")
    await editor.fill("template", "{{ who }} {{ 1 / 0 }}")
    await editor.click("Deploy and run")
    await editor.dialog.get_by_label("who").fill("Ann")
    await editor.click("Start")
    await editor.state("greet", "ERROR")
    await expect(page.locator(".failure")).to_contain_text("zero")
    await page.get_by_role("tab", name="Edit").click()
    await editor.select("greet")
    await editor.fill("template", "Mended, {{ who }}")
    await editor.click("Deploy")
    await editor.deployed("hello")
    await page.get_by_role("tab", name="Runs").click()
    await editor.click("Retry")
    await expect(page.locator(".question")).to_contain_text("Mended, Ann")
    await editor.click("Tea 茶")
    await editor.state("other", "SKIPPED")
    await editor.select("ask")
    await page.get_by_label("An instruction for this node").fill("Cocoa")
    await editor.click("Inject")
    await editor.state("tea", "SKIPPED")
    await editor.click("Roll back")
    await editor.click("Roll back", editor.dialog)
    await editor.state("ask", "WAITING")
    await editor.click("Cancel the run")
    await expect(editor.panel.get_by_role("status")).to_contain_text("Cancelled")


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
