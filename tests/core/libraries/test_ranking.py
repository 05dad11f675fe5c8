from hypothesis import given
from hypothesis import strategies as st

from core.base.rights import OWNER_SPACE
from core.libraries import ranking
from core.libraries.passages import LONGEST_BYTES, passages
from tests.fakes.libraries import fill

HANDBOOK = {
    "Leave.md": "# Leave\n## Annual leave\nEveryone has 25 days a year. Unused days carry over.\n"
    "## Sick leave\nTell your manager by ten. After three days, bring a doctor's note.",
    "Expenses.md": "# Expenses\n## Hotels\nUp to 120 euros a night is paid back.\n"
    "## Meals\nKeep the receipts. A day's meals are covered up to 40 euros.",
    "Old prices.md": "## Hotels\nUp to 120 euros a night is paid back.",
    "it/VPN.md": "Install the client, and sign in with your badge number.",
    "Minutes.md": "We talked for days. Leave the door open, said a note. The doctor was away.",
    "制度/报销.md": "# 报销制度\n## 住宿\n一线城市每晚不超过 600 元。\n"
    "## 交通\n市内打车需要提供发票。",
    "制度/假期.md": "# 假期\n## 年假\n入职满一年的员工每年有 10 天。\n"
    "## 病假\n请假超过两天须交医院证明。",
    "周报.md": "本周完成了年度计划的讨论，假如没有问题，下周出差。",
}
QUESTIONS = {
    "How many days of annual leave do I get?": "Leave.md#Leave > Annual leave",
    "when do I need a doctor's note": "Leave.md#Leave > Sick leave",
    "What can I expense for a hotel?": "Expenses.md#Expenses > Hotels",
    "how do I set up the vpn": "it/VPN.md",
    "年假有几天？": "制度/假期.md#假期 > 年假",
    "出差住宿的报销标准是多少": "制度/报销.md#报销制度 > 住宿",
    "打车要发票吗": "制度/报销.md#报销制度 > 交通",
    'meals" OR title: (NEAR *': "Expenses.md#Expenses > Meals",
}


async def test_questions_find_their_passages_also_among_common_words(stacks, tmp_path, monkeypatch):
    filler = {
        f"log/{n}.txt": f"project meeting {n} " + ("budget", "report")[n % 2] for n in range(60)
    }
    filler |= {
        "log/z1.txt": "project meeting budget report",
        "zz/Project.txt": "The meeting. Or not.",
    }
    filler["log/z1.txt"] += " again"
    folders = {"a": fill(tmp_path / "a", HANDBOOK), "b": fill(tmp_path / "b", filler)}
    await stacks.open(**{name: str(folder) for name, folder in folders.items()})
    assert {each: (await stacks.find(each))[0] for each in QUESTIONS} == QUESTIONS
    assert len(await stacks.find("120 night")) == 1  # A copy of a file takes no second place.
    assert await stacks.find("?!") == await stacks.find("zeppelin") == []

    monkeypatch.setattr(ranking, "_POSTINGS", 20)
    monkeypatch.setattr(ranking, "_CANDIDATES", 12)
    assert (await stacks.find("the budget report of the project"))[0] == "log/z1.txt"
    assert (await stacks.find("project"))[0] == "zz/Project.txt"


PIECES = st.sampled_from(["word ", "字", "。", ". ", "\n", "\n\n", "# H\n", "x" * 700, "😀" * 300])


@given(st.lists(st.tuples(PIECES, st.integers(1, 40)), max_size=12))
def test_passages_are_short_and_lose_nothing(runs):
    text = "".join(piece * times for piece, times in runs)
    found = list(passages(text))
    assert all(0 < len(each.encode()) <= LONGEST_BYTES for each in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_each_passage_of_a_long_table_has_its_header():
    header, rows = "| City | Limit |\n| --- | --- |\n", [f"| Town {n} | {n} |" for n in range(300)]
    *table, last = passages(header + "\n".join(rows) + "\n\n" + "After it. " * 150)
    assert len(table) > 3 and all(each.startswith(header) for each in table[:-1])
    assert [line for each in table for line in each.split("\n") if "Town" in line] == rows
    assert "City" not in last


def test_the_header_that_is_repeated_is_the_row_that_names_the_columns():
    names = "| SKU | Product | Price |\n"
    titled = "| Price list |  |  |\n| --- | --- | --- |\n| In euros |\n" + names
    wide = "| 本月应发工资 " * 30 + "|\n"
    for header, start in ((titled, titled), (wide, wide + "| --- " * 30 + "|\n")):
        found = list(passages(start + "| 1 | Flange | 20 |\n" * 300))
        assert len(found) > 3 and all(each.startswith(header) for each in found)
    found = list(passages("Suppliers;;\nName;City;Days\n" + "Acme;Bonn;30\n" * 300, is_csv=True))
    assert len(found) > 3 and all(each.count("Name;City;Days") == 1 for each in found)


async def test_what_a_person_sees_in_the_folder_is_found(stacks, tmp_path):
    seen = {
        "王五": "| 王\u3000五 | 法务部 |",
        "存储": "不得携带移动存\n储设备",
        "wifi": "The Wi-Fi is free.",
        "reimbursement": "Ask for reim-\nbursement.",
        "1567": "It costs 1,567.50.",
    }
    files = {f"{chr(97 + n)}.txt": text for n, text in enumerate(seen.values())}
    unread = {"Annual report.pdf": bytes(2000), "Contract.docx": b""}
    folder = fill(
        tmp_path / "a", files | unread | {"x.csv": "Name,Days\n" + "a,1\n" * 900 + "Zed,9"}
    )
    await stacks.open({"file_bytes": 4000}, a=str(folder))
    assert [await stacks.find(word) for word in seen] == [[name] for name in files]
    fill(folder, {"Annual report.pdf": bytes(5000)})
    await stacks.caught_up()
    for query, words in {
        "zed": "Name,Days",
        "report": "4,000 bytes",
        "contract": "no bytes",
    }.items():
        [found] = await stacks.libraries.search(OWNER_SPACE, query, 5)
        assert words in (found.text or str(found.fault))
