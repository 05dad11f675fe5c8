"""What the editor costs with 300 nodes, in real Chromium: `python -m benchmarks.editor`.

The figures are the processor time of the page's main thread for a frame: script, style, layout
and paint. A screen that shows 60 frames a second leaves 16.7 ms.
"""

import asyncio
import tempfile
from pathlib import Path

from playwright.async_api import async_playwright

from core.config.home import Home
from tests.e2e.test_editor import CHROMIUM, OFFLINE, Editor
from tests.fakes.bot import LocalBot
from tests.fakes.models.provider import Provider

NODES, ROWS, STEPS = 300, 15, 20
NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
MIDDLE_CARD = """(cards) => cards.find((card) => {
    const { x, y } = card.getBoundingClientRect();
    return x > 400 && x < 800 && y > 300 && y < 600;
}).dataset.id"""


def large_graph() -> dict[str, object]:
    config = {"template": "{{ a }} and {{ b }}"}
    nodes = [{"id": f"n{i}", "type": "template_renderer", "config": config} for i in range(NODES)]
    edges = [
        {"source": f"n{j}", "sourceHandle": "rendered_text", "target": f"n{i}", "targetHandle": to}
        for i in range(ROWS, NODES)
        for j, to in ((i - ROWS, "a"), (i - i % ROWS - ROWS + (i + 1) % ROWS, "b"))
    ]
    return {"nodes": nodes, "edges": edges}


async def measure(editor: Editor) -> None:
    page, mouse = editor.page, editor.page.mouse
    tools = await page.context.new_cdp_session(page)
    await tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    async def spent() -> float:
        metrics = (await tools.send("Performance.getMetrics"))["metrics"]
        return next(each["value"] for each in metrics if each["name"] == "TaskDuration") * 1000

    async def report(what, step, steps=STEPS) -> None:
        before = await spent()
        for index in range(steps):
            await step(index)
            await page.evaluate(NEXT_FRAME)
        print(f"{what:<28}{(await spent() - before) / steps:8.1f} ms", flush=True)

    async def dragging(what: str, x: float, y: float, button: str) -> None:
        await mouse.move(x, y)
        await mouse.down(button=button)
        await report(what, lambda i: mouse.move(x + 6 + 3 * i, y + 2 * i))
        await mouse.up(button=button)

    async def pan_and_drag(view: str) -> None:
        await dragging(f"Pan, {view}", 220, 70, "middle")
        card = editor.card(await editor.cards.evaluate_all(MIDDLE_CARD))
        box = await card.bounding_box()
        await dragging(f"Drag a node, {view}", box["x"] + box["width"] / 2, box["y"] + 3, "left")
        if await card.bounding_box() == box:
            raise SystemExit("The drag missed its node")

    await editor.open("large")
    await asyncio.sleep(2)  # The first drawing and the first check are no frame's.
    await pan_and_drag("all in view")
    await editor.panel.get_by_label("Template", exact=True).focus()
    await report("Type a letter", lambda _: page.keyboard.press("x"))
    await editor.press("Escape")
    await asyncio.sleep(2)  # Nor is the check of what was typed.
    await report("Zoom", lambda i: page.keyboard.press("+-"[i % 2]))
    await editor.press("Control+a")
    await report("Move every node", lambda _: page.keyboard.press("Shift+ArrowDown"), 5)
    await report("Lay out", lambda _: page.keyboard.press("l"), 1)
    await editor.press("Escape", *"+++++++")  # Else the drag would move every node.
    await asyncio.sleep(2)
    await pan_and_drag("close up")


async def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        async with Provider() as provider, async_playwright() as playwright:
            bot = LocalBot(Home(Path(scratch)), provider)
            bot.write("graphs/large.json", large_graph())
            browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
            try:
                page = await browser.new_page(viewport={"width": 1440, "height": 900})
                await measure(Editor(page, await bot.start()))
            finally:
                await browser.close()
                await bot.close()


if __name__ == "__main__":
    asyncio.run(main())
