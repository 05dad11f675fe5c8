"""The questions about a messenger."""

import os
from collections.abc import Awaitable, Callable

from bot.cli.commands.pair import store_owner_code
from bot.cli.setup.connect_messenger import MessengerSetup
from bot.cli.setup.messengers import Messenger, identity_of
from bot.cli.setup.wizard import Wizard, required, unquoted
from core.base.texts import Problem, Text

# It gets the credentials and saves them. False if the person wants another way.
_Way = Callable[[Wizard, MessengerSetup], Awaitable[bool]]


async def ask_messenger(wizard: Wizard) -> None:
    """Try the enabled messengers, and then offer every way to connect one."""
    enabled = await wizard.enabled_messengers()
    for messenger in enabled:
        wizard.tell("")
        await wizard.attempt((await MessengerSetup.open(wizard, messenger)).check())
    menu: list[tuple[Text, Messenger, _Way]] = []
    for each in wizard.messengers:
        if "register" in each.form.steps:
            menu.append((Text("wizard.by_scan", name=each.title), each, _by_scan))
            menu.append((Text("wizard.by_hand", name=each.title), each, _by_hand))
        else:
            menu.append((each.title, each, _by_hand))
    options = [label for label, _, _ in menu]
    options.append(Text("wizard.keep_messengers" if enabled else "terminal.skip"))
    default = len(menu) if enabled else 0
    while True:
        chosen = await wizard.choose(Text("wizard.messenger"), options, default)
        if chosen == len(menu) or await _connect(wizard, *menu[chosen][1:]):
            return


async def offer_pairing(wizard: Wizard) -> None:
    """Print a pairing code, if an enabled messenger has no owner."""
    owned = {owner.partition(":")[0] for owner in (await wizard.settings.current()).owners}
    if any(each.name not in owned for each in await wizard.enabled_messengers()):
        wizard.tell("")
        wizard.tell(await store_owner_code(wizard.home))


async def _connect(wizard: Wizard, messenger: Messenger, way: _Way) -> bool:
    setup = await MessengerSetup.open(wizard, messenger)
    # The environment gives defaults where nothing is saved. A secret is referred to, not shown.
    for name, field in messenger.form.fields.items():
        if (value := os.environ.get(name)) and not setup.values[name]:
            setup.values[name] = f"${{{name}}}" if field.secret else value
    try:
        async with setup.building():
            if not await way(wizard, setup):
                return False
        await setup.greet()
    except Problem as problem:
        wizard.tell(problem.text)
    return True


async def _by_scan(wizard: Wizard, setup: MessengerSetup) -> bool:
    while not await wizard.attempt(setup.register()):
        if await wizard.what_now("terminal.try_again", "wizard.choose_again"):
            return False
    return True


async def _by_hand(wizard: Wizard, setup: MessengerSetup) -> bool:
    form = setup.messenger.form
    wizard.tell("")
    if form.help:
        wizard.tell(form.help.text)
    await _ask_values(wizard, setup)
    while not await wizard.attempt(setup.check()):
        match await wizard.what_now(
            "terminal.try_again", "wizard.choose_again", "terminal.keep_anyway"
        ):
            case 1:
                return False
            case 2:
                break
        await _ask_values(wizard, setup)
    await setup.save()

    def identity(answer: str) -> str:
        return unquoted(answer) and identity_of(unquoted(answer), [setup.messenger])

    if form.owner and (owner := await wizard.ask(form.owner.prompt.text, read=identity)):
        await setup.add_owner(owner)
    return True


async def _ask_values(wizard: Wizard, setup: MessengerSetup) -> None:
    """Ask for each field. Of two ways to log in, the second is asked only if the first is empty."""
    form, answers = setup.messenger.form, dict[str, str]()
    for name, field in form.fields.items():
        if not field.prompt:
            continue
        if name in form.credentials and not form.missing_from(answers):
            setup.values[name] = ""
            continue
        read: Callable[[str], str] = (
            required if all(name in names for names in form.logins) else unquoted
        )
        read = str if field.verbatim else read
        prompt, default = field.prompt.text, setup.values[name]
        answers[name] = await wizard.ask(prompt, default, read, secret=field.secret)
    setup.values |= answers
