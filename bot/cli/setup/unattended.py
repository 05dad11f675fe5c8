"""Set-up from flags and environment variables. It never asks."""

import argparse
import os
import re
import sys
from collections.abc import Collection
from typing import Any

from bot.cli import setup_flags
from bot.cli.setup.ask_messenger import offer_pairing
from bot.cli.setup.connect_messenger import MessengerSetup
from bot.cli.setup.given_model import given_model
from bot.cli.setup.messengers import Messenger, identity_of
from bot.cli.setup.model import check_model, save_model, served_default, successor_name
from bot.cli.setup.settings import SANDBOXES, check_sandbox, local_time
from bot.cli.setup.wizard import Wizard, unquoted
from bot.sensor_protocol.setup_form import Step
from core.base.texts import Problem, Text
from core.config.schema import Invalid, suggestion
from core.config.settings import zone_name
from core.models.config import Entry, endpoint, paired_address
from core.models.presets import PRESETS


class Unattended:
    def __init__(self, wizard: Wizard, arguments: argparse.Namespace) -> None:
        """Read the values. Raises `Problem` for one of the wrong form; nothing is written yet."""
        self._wizard, self._arguments, self._checks = wizard, arguments, not arguments.no_check
        self._fields = {k: v for each in wizard.messengers for k, v in each.form.fields.items()}
        self._flags = setup_flags.values_in(arguments)
        self._given: dict[str, str] = {}  # By the name of the variable.
        for name in (*setup_flags.VALUES, *self._fields):
            try:
                self._given[name] = self._tidy(name, self._flags.get(name, os.getenv(name, "")))
            except Invalid as invalid:
                where = f"{setup_flags.flag_of(name)} ({name})"
                raise Problem(Text("config.in_file", file=where, what=invalid.text)) from None

    async def run(self) -> bool:
        """Run every step, and return whether all worked. One that fails saves nothing."""
        scanned = self._offering("register", "--scan") if self._arguments.scan else None
        wizard = self._wizard
        for key in ("language", "timezone"):
            if value := self._given[f"PURRCAT_{key.upper()}"]:
                await wizard.set(**{key: value})
        wizard.tell(local_time(wizard.settings.value))
        outcomes = [
            await wizard.attempt(step(), sys.stderr) for step in (self._model, self._sandbox)
        ]
        for each in wizard.messengers:
            step = self._messenger(each, scans=each is scanned)
            outcomes.append(await wizard.attempt(step, sys.stderr))
        await offer_pairing(wizard)
        return all(outcomes)

    async def add_scopes(self) -> None:
        messenger = self._offering("add_scopes", "--add-scopes")
        await (await MessengerSetup.open(self._wizard, messenger)).add_scopes()

    def _offering(self, step: Step, flag: str) -> Messenger:
        """Find a messenger that has the step: the chosen one if it does, else the first."""
        able = [each for each in self._wizard.messengers if step in each.form.steps]
        if not able:
            raise Problem(Text("wizard.no_such_step", flag=flag))
        return next((m for m in able if m.name == self._given["PURRCAT_MESSENGER"]), able[0])

    def _tidy(self, name: str, value: str) -> str:
        if not unquoted(value):
            return ""
        is_verbatim = name in self._fields and self._fields[name].verbatim
        value, messengers = value if is_verbatim else unquoted(value), self._wizard.messengers
        match name:
            case "PURRCAT_LANGUAGE":
                return _one_of(re.split("[-_]", value)[0], ("en", "zh"))
            case "PURRCAT_TIMEZONE":
                return zone_name(value)
            case "PURRCAT_PROVIDER":
                return _one_of(value, [each.id for each in PRESETS])
            case "PURRCAT_BASE_URL":
                endpoint(value, "")
            case "PURRCAT_SANDBOX":
                return _one_of(value, SANDBOXES)
            case "PURRCAT_MESSENGER":
                return _one_of(value, [*(each.name for each in messengers), "none"])
            case "PURRCAT_OWNER":
                return identity_of(value, messengers, self._given["PURRCAT_MESSENGER"])
        return value

    async def _model(self) -> None:
        wizard, saved = self._wizard, self._wizard.models.value.main
        name, fields = await self._wanted_model()
        known = saved[name].model_dump(exclude_unset=True) if name in saved else {}
        entry, old = Entry.model_validate(known | fields), name
        if self._checks:
            if known and not self._given["PURRCAT_MODEL"]:
                name = await successor_name(wizard, name, entry) or name
            await check_model(wizard, name, entry)
        if name != next(iter(saved), "") or known != known | fields:
            await save_model(wizard, name, fields, replacing=old)

    async def _wanted_model(self) -> tuple[str, dict[str, Any]]:
        wizard = self._wizard
        saved = {  # Each with the address that only its key's variable implies.
            name: entry.model_copy(
                update={"base_url": entry.base_url or paired_address(entry, wizard.secrets)}
            )
            for name, entry in wizard.models.value.main.items()
        }
        given = (self._given[f"PURRCAT_{n}"] for n in ("PROVIDER", "BASE_URL", "MODEL", "API_KEY"))
        choice, keys = given_model(saved, *given)
        try:
            if choice.base_url and "${" not in choice.base_url:
                endpoint(choice.base_url, "")
        except Invalid as invalid:
            raise Problem(invalid.text) from None
        fields = {"api_keys": list(filter(None, keys)), "base_url": choice.base_url}
        if choice.preset and self._checks:
            choice.model = await served_default(wizard, choice.preset, fields)
        return choice.name, fields

    async def _sandbox(self) -> None:
        wizard, wanted = self._wizard, self._given["PURRCAT_SANDBOX"]
        if wanted:
            if self._checks:
                await check_sandbox(wizard, wanted)
            await wizard.set(sandbox=wanted)
        elif self._checks:  # A failure is only told: just Bash needs one, and none was asked for.
            await wizard.attempt(check_sandbox(wizard, wizard.settings.value.sandbox))

    async def _messenger(self, messenger: Messenger, *, scans: bool) -> None:
        setup, form = await MessengerSetup.open(self._wizard, messenger), messenger.form
        is_enabled = (await self._wizard.entry_of(messenger.name)).enabled
        identity = self._given["PURRCAT_OWNER"]
        owner = identity if identity.startswith(f"{messenger.name}:") else ""
        if not (scans or self._is_wanted(messenger, is_enabled)):
            if self._checks and is_enabled:
                await setup.check()
            if owner:
                await setup.add_owner(owner)
            return
        setup.update(self._given)
        is_blank = not any(self._given[name] for name in form.credentials)
        is_lacking = bool(form.missing_from(setup.values))
        is_named = self._given["PURRCAT_MESSENGER"] == messenger.name
        async with setup.building():
            if scans or (is_named and is_blank and is_lacking and "register" in form.steps):
                await setup.register()
            else:
                if self._checks or is_lacking:
                    await setup.check()
                await setup.save()
            if owner:
                await setup.add_owner(owner)
        if self._checks:
            await setup.greet()

    def _is_wanted(self, messenger: Messenger, is_enabled: bool) -> bool:
        """Tell whether the messenger is named, or else is given values."""
        if chosen := self._given["PURRCAT_MESSENGER"]:
            return chosen == messenger.name
        # An installed manifest must not get the environment's secrets just by naming them.
        given = self._given if messenger.sensor.is_bundled else self._flags
        names = messenger.form.fields if is_enabled else messenger.form.credentials
        return any(given.get(name) for name in names)


def _one_of(value: str, choices: Collection[str]) -> str:
    if value.lower() not in choices:
        hint = suggestion(value, choices)
        raise Invalid(Text("wizard.one_of", choices=", ".join(choices), hint=hint))
    return value.lower()
