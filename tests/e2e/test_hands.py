"""Real work from a chat: a spreadsheet in, a chart out, through the real sandbox."""

import base64
import io

import openpyxl
import pytest
from PIL import Image

from tests.core.sandbox.rig import share_packages
from tests.fakes.models.provider import Say

CHART = """python - <<'EOF'
import pandas as pd
table = pd.read_excel("{path}")
table.plot.bar(x="月份", y="销量", title="季度销量").figure.savefig("图表.png")
print("total", table["销量"].sum())
EOF"""


@pytest.fixture
def sheet():
    book = openpyxl.Workbook()
    for row in (["月份", "销量"], ["一月", 30], ["二月", 12]):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.fixture
async def analyst(new_process, provider):
    """A model that does what a real one would, using only what it is sent."""

    def path_in(request):
        return request.raw.decode().split("[Attached: ")[1].split("]")[0]

    def read(request):
        return Say(calls=[("FileSystem", {"action": "read", "path": path_in(request)})])

    def chart(request):
        assert "一月" in request.body["messages"][-1]["content"]
        return Say(calls=[("Bash", {"command": CHART.format(path=path_in(request))})])

    def send(request):
        return f"{request.body['messages'][-1]['content']}\n\n![chart](/agent_vm/图表.png)"

    provider.script(read, chart, send)
    await share_packages(new_process.home)
    return await new_process.start()


@pytest.mark.parametrize("who", ["owner", "member"])
async def test_a_spreadsheet_is_charted_and_the_picture_sent_through_a_sensor(analyst, sheet, who):
    upload = {"name": "销量.xlsx", "content_b64": base64.b64encode(sheet).decode()}
    stored = await analyst.chat.request(
        "_purrcat/upload_file", upload | {"_meta": analyst.chat.origin(who)}
    )
    link = {"type": "resource_link", "uri": stored["path"], "name": "销量.xlsx"}
    receipt = await analyst.chat.say("chart this and send me the picture", who, blocks=[link])
    *_, answer, picture = await analyst.chat.answers_to(receipt)
    assert "total 42" in answer.text and "Glyph" not in answer.text
    assert (picture.text, Image.open(io.BytesIO(picture.file)).size) == ("图表.png", (640, 480))


async def test_a_spreadsheet_is_charted_from_the_terminal(analyst, sheet, tmp_path):
    (tmp_path / "sales.xlsx").write_bytes(sheet)
    analyst.environment["HOME"] = str(tmp_path)
    lines = f"/attach {tmp_path / 'sales.xlsx'}\nchart this and send me the picture\n"
    status, out, errors = await analyst.command("chat", stdin=lines.encode())
    assert status == 0 and "total 42" in out, errors
    saved = [path for path in tmp_path.rglob("图表.png") if str(path) in out + errors]
    assert [Image.open(path).size for path in saved] == [(640, 480)]
