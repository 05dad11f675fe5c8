import json

import docx
import openpyxl
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from core.base.conversation import SensorEvents
from core.base.rights import Role
from tests.core.harness.nodes.bench import MEMBER, named
from tests.core.tools.test_fetch import PDF
from tests.fakes.mcp_servers.unruly import entry


@pytest.mark.parametrize(("content", "text"), [("猫\n", "猫\n"), ("", ""), ([1], "[1]")])
async def test_written_file_can_be_read_by_the_path_given(bench, content, text):
    result = await bench.run("file_writer", {"file_path": "./a/b.txt "}, {"content": content})
    assert (result.outputs, result.files) == ({"absolute_path": "/agent_vm/a/b.txt"}, [])
    assert (bench.workspace / "a/b.txt").read_text("utf-8") == text
    outputs = await bench.gives("text_file_reader", {"file_path": "/agent_vm/a/b.txt"})
    assert outputs == {"file_content": text}
    assert not bench.asked


async def test_members_file_is_in_their_own_workspace_and_can_be_sent(bench, home):
    config = {"file_path": "a.txt", "content": "x", "send_to_chat": True}
    assert (await bench.run("file_writer", config, **MEMBER)).files == ["/agent_vm/a.txt"]
    assert (home.workspace(MEMBER["conversation"].space) / "a.txt").exists()
    assert not (bench.workspace / "a.txt").exists()


async def test_host_file_needs_an_owners_approval_for_a_member(bench, home, tmp_path):
    (shared := tmp_path / "shared").mkdir()
    rules = {"permissions": {"writable": [str(shared)]}}
    (home.root / "file.json").write_text(json.dumps(rules))
    bench.refuses, config = True, {"file_path": f"{shared}/a", "content": "x"}
    assert await bench.fails("file_writer", config, **MEMBER) == "Refused."
    assert f"{shared}/a" in bench.asked[0].shown and not list(shared.iterdir())


async def test_homes_configuration_is_out_of_reach(bench, home):
    (home.root / "model.json").write_text("{}")
    for kind, port in (("text_file_reader", "file_path"), ("file_reader", "source")):
        assert "own home" in await bench.fails(kind, {port: "../model.json"})


@pytest.mark.parametrize("kind", ["file_writer", "html_viewer", "command", "python_runner"])
async def test_run_of_an_event_has_no_files_or_sandbox(bench, kind):
    config = {"file_path": "a", "content": "x", "command": "true"}
    await bench.fails(kind, config, role=Role.EVENT, conversation=SensorEvents("feed"))
    assert not list(bench.home.root.glob("workspaces/*/**/*.*"))


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16", "gbk"])
async def test_text_is_read_as_people_save_it(bench, codec):
    (bench.workspace / "名单").write_bytes("你好\r\n世界\r\n".encode(codec))
    outputs = await bench.gives("file_reader", {"source": "名单"})
    assert outputs == {"content": "你好\n世界\n", "file": "/agent_vm/名单"}


async def test_reader_takes_documents_and_pictures(bench):
    word, excel = docx.Document(), openpyxl.Workbook()
    word.add_paragraph("Sales rose 4%")
    excel.active.append(["Sales rose 4%"])
    word.save(bench.workspace / "a.docx")
    excel.save(bench.workspace / "a.xlsx")
    (bench.workspace / "a.pdf").write_bytes(PDF)
    for name in ("a.docx", "a.xlsx", "a.pdf"):
        assert "Sales rose 4%" in (await bench.gives("file_reader", {"source": name}))["content"]
    Image.new("RGB", (2, 2)).save(bench.workspace / "a.PNG")
    outputs = await bench.gives("file_reader", {"source": "a.PNG"})
    assert outputs == {"content": "", "file": "/agent_vm/a.PNG"}


async def test_reader_passes_text_through_but_misses_a_file(bench):
    for text in ("# Title\n\nSee a.txt", "Just words."):
        assert await bench.gives("file_reader", {"source": text}) == {"content": text}
    for path in ("gone.pdf", "/agent_vm/gone", "gone.png"):
        assert "gone" in await bench.fails("file_reader", {"source": path})


async def test_reader_fetches_an_address_under_fetchs_rules(bench, site):
    config = {"source": site.serve("/a", "Opening hours", "text/plain")}
    assert "fetch_allow" in await bench.fails("file_reader", config)
    bench.set(fetch_allow=[site.host])
    assert "Opening hours" in (await bench.gives("file_reader", config))["content"]


async def test_page_renders_markdown_and_its_title_stays_text(bench):
    title, content = "</title><b>周报</b> ../{x}", "|a|\n|-|\n|1|\n\n**Up** <script>x</script>"
    result = await bench.run("html_viewer", {"title": title, "content": content})
    assert result.files == ["/agent_vm/runs/r1/title-b-周报-b-x.html"]
    saved = (bench.workspace / result.files[0].removeprefix("/agent_vm/")).read_text("utf-8")
    page = BeautifulSoup(saved, "lxml")
    assert saved == result.outputs["html_source"]
    assert (page.title.text, page.h1.text, page.td.text) == (title, title, "1")
    assert page.strong.text == "Up" and not page.b and not page.script


async def test_html_is_kept_and_one_page_does_not_replace_another(bench):
    whole = "<!doctype html>\n<p>*a*</p>"
    first = await bench.run("html_viewer", {"content": f"```html\n{whole}\n```"})
    second = await bench.run("html_viewer", {"content": "<div>\n\n*b*</div>"})
    assert first.outputs == {"html_source": whole}
    assert "<body>\n<div>\n\n*b*</div>" in second.outputs["html_source"]
    assert first.files != second.files


async def test_skills_and_servers_are_described_or_missed_by_name(bench):
    bench.add_skill("tidy", "Tidies up", "Sort first.")
    outputs = await bench.gives("skill_info", {"skills_list": named("tidy")})
    assert "Tidies up" in outputs["skill_kit_string"]
    assert "Sort first." in outputs["skill_kit_string"]
    assert "absent" in await bench.fails("skill_info", {"skills_list": ["absent"]})
    await bench.configure(box=entry())
    outputs = await bench.gives("mcp_info", {"mcp_servers": named("box")}, **MEMBER)
    assert "environment" in outputs["mcp_kit_string"] and bench.asked[-1].grant == "mcp-schemas box"
