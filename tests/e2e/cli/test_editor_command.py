import asyncio
import re

from tests.fakes.bot import PURRCAT, TOKEN, clean_environment, eventually

LINK = re.compile(r"(http://[\d.:]+)/editor#code=([\w-]+)(.*)")


async def test_the_browser_is_given_a_link_that_works_once(process, tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" >"{opened}"\n')
    browser.chmod(0o755)
    process.environment["BROWSER"] = str(browser)
    status, out, errors = await process.command("editor", "hello")
    link = await eventually(lambda: opened.exists() and opened.read_text())
    url, code, rest = LINK.match(link).groups()
    assert (status, url, rest) == (0, process.url, "&graph=hello")
    assert [(await process.api("POST", "/editor/pass", code))[0] for _ in range(2)] == [200, 401]
    seen = out + errors + process.output + process.everything_stored().decode(errors="replace")
    assert TOKEN not in seen + link and code not in seen
    status, _, errors = await process.command("editor", "helo")
    assert status != 0 and 'Did you mean "hello"' in errors


async def test_with_no_service_it_starts_one_and_says_how_to_tunnel(new_process):
    command = await asyncio.create_subprocess_exec(
        *(PURRCAT, "editor", "--print", "--home", new_process.home.root),
        env=clean_environment(),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        new_process.url, code, _ = LINK.match((await command.stdout.readline()).decode()).groups()
        assert (await new_process.api("POST", "/editor/pass", code))[0] == 200
    finally:
        command.terminate()
        errors = (await command.communicate())[1].decode()
    assert command.returncode == 0 and "ssh -N -L" in errors
