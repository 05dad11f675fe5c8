"""`/sensors` and `/sensor`."""

import re
from dataclasses import dataclass

from bot.commands.framework import Chat, first_word, folded, owner_command
from bot.market.installs import Installs
from bot.market.kinds import Kind
from bot.operations.configuring.masking import HIDDEN, hidden
from bot.sensor_host.supervisor import SensorState, Supervisor, UnknownSensor
from bot.sensor_protocol.manifest import ACTIVATION_FILE, Sensor
from core.base.chat import Button, Post, fenced, inline
from core.base.texts import Problem, Text
from core.config.named_files import is_name
from core.config.schema import suggestion
from core.config.secrets import SECRET_WORDS

_ACTIONS = ("enable", "disable", "restart", "log", "trust", "untrust", "set")
_LOG_LINES = 30
_LONGEST_VALUE = 2**16
_STATES = {
    "disabled": Text("sensors.state_disabled"),
    "idle": Text("sensors.state_idle"),
    "installing": Text("sensors.state_installing"),
    "starting": Text("sensors.state_starting"),
    "running": Text("sensors.state_running"),
    "connecting": Text("sensors.state_connecting"),
    "connected": Text("sensors.state_connected"),
    "waiting": Text("sensors.state_waiting"),
    "restarting": Text("sensors.state_restarting"),
    "failed": Text("sensors.state_failed"),
}


@dataclass(frozen=True)
class SensorCommands:
    supervisor: Supervisor
    installs: Installs

    def _redact(self, words: str) -> str:
        """Hide a secret variable's value, and whatever follows words that name no variable."""
        action, name, key, value = [*re.split(r"\s*=\s*|\s+", words, maxsplit=3), "", "", ""][:4]
        if folded(action) in ("", *_ACTIONS) and folded(key) in ("", "now") and not value:
            return hidden(words)
        if (variables := self.supervisor.variables_of(folded(name))) is None:
            return HIDDEN
        is_secret = re.search(f"{SECRET_WORDS}|pass|pwd|webhook", key, re.IGNORECASE)
        if folded(key) not in map(str.lower, variables):
            return f"{hidden(action)} {name} {HIDDEN}"
        return f"{hidden(action)} {name} {key} {HIDDEN}" if is_secret else hidden(words)

    @owner_command("sensors", Text("sensors.about_sensors"), redact=_redact)
    async def sensors(self, chat: Chat, words: str) -> Post | None:
        return await self._act(chat, words)

    @owner_command(
        "sensor",
        Text("sensors.about_sensor"),
        args="enable|disable|restart|log|trust|untrust NAME, or set NAME KEY VALUE",
        redact=_redact,
    )
    async def sensor(self, chat: Chat, words: str) -> Post | None:
        return await self._act(chat, words)

    async def _listed(self, chat: Chat) -> tuple[list[SensorState], set[str]]:
        """List the sensors and those not installed. One that is both off and absent is left out."""
        await chat.patiently(self.supervisor.reconcile())
        surveyed, every = await self.supervisor.survey(), self.supervisor.states()
        missing = {name for name, each in surveyed.items() if each.missing}
        states = [each for each in every if each.state != "disabled" or each.name not in missing]
        return states, missing

    async def _overview(self, chat: Chat) -> Post:
        states, missing = await self._listed(chat)
        lines: list[Text] = []
        for each in states:
            why = Text("sensors.not_installed", name=each.name) if each.name in missing else ""
            detail = each.detail and Text("setup.detail", detail=why or inline(each.detail, 300))
            state = _STATES[each.state]
            lines.append(Text("setup.state", name=each.name, state=state, detail=detail))
        if self.supervisor.problem:
            lines.append(Text("setup.fault", fault=self.supervisor.problem))
        buttons = (_enable_button(each.name) for each in states if each.state == "disabled")
        return Post(Text("sensors.list", lines=lines), tuple(buttons))

    async def _act(self, chat: Chat, words: str) -> Post | None:
        action, words = first_word(words)
        name, words = first_word(words)
        if not (action := folded(action)):
            return await self._overview(chat)
        if action not in _ACTIONS:
            usage, hint = chat.commands.by_name["sensor"].usage, suggestion(action, _ACTIONS)
            raise Problem(Text("sensors.unknown_action", usage=usage, hint=hint))
        if not name:
            states, _ = await self._listed(chat)
            buttons = (Button(each.name, f"/sensor {action} {each.name}") for each in states)
            return Post(Text("sensors.which"), tuple(buttons))

        try:
            chosen = await self.supervisor.find(folded(name))
        except UnknownSensor:
            if action != "enable" or not is_name(folded(name)):
                raise
            chosen = Sensor(folded(name), missing=True)
        name = chosen.name
        match action:
            case "set":
                return await self._set(chat, chosen, words)
            case "enable":
                return await self._enable(chat, chosen)
            case "log":
                log = "\n".join(self.supervisor.log_of(name)[-_LOG_LINES:])
                return Post(fenced(log) if log else Text("sensors.no_log", name=name))
            case "trust" | "untrust":
                await self.supervisor.configure(name, trusted=action == "trust")
                done = "sensors.trusted" if action == "trust" else "sensors.untrusted"
                return Post(Text(done, name=name))
            case "disable":
                return await self._disable(chat, chosen, words)
        if not chosen.enabled:
            raise Problem(Text("sensors.not_enabled", name=name))
        chat.change.then(lambda: self.supervisor.restart_soon(name))
        return Post(Text("sensors.restarting", name=name))

    async def _enable(self, chat: Chat, chosen: Sensor) -> Post | None:
        name = chosen.name
        if chosen.missing:
            change, who = chat.change, chat.who
            await self.installs.begin(change, who, "fetch", Kind.SENSOR, name, enable=True)
            return None
        if chosen.fault:
            raise Problem(Text("sensors.cannot_start", name=name, cause=chosen.fault))
        await self.supervisor.configure(name, enabled=True)
        names_senders = chosen.is_bundled and "speech" not in chosen.can  # A microphone cannot.
        if names_senders or chosen.trusted or chosen.type != "message":
            return Post(Text("sensors.enabled", name=name))
        buttons = (
            Button(Text("sensors.only_me"), f"/sensor trust {name}"),
            Button(Text("sensors.others_too"), f"/sensor untrust {name}"),
        )
        return Post(Text("sensors.enabled_whose", name=name), buttons)

    async def _disable(self, chat: Chat, chosen: Sensor, words: str) -> Post:
        name = chosen.name
        if name == chat.who.target.sensor and folded(words) != "now":
            button = Button(Text("sensors.disable_anyway"), f"/sensor disable {name} now")
            return Post(Text("sensors.own_branch", name=name), (button,))
        await self.supervisor.configure(name, enabled=False)
        return Post(Text("sensors.disabled", name=name))

    async def _set(self, chat: Chat, chosen: Sensor, words: str) -> Post:
        """Set a variable. The answer repeats no word, in case they came in another order."""
        key, value = [*re.split(r"\s*=\s*|\s+", words, maxsplit=1), ""][:2]
        declared = {name.lower(): name for name in chosen.env}
        if folded(key) not in declared or not value:
            keys = ", ".join(f"`{name}`" for name in chosen.env) or Text("sensors.no_variables")
            raise Problem(Text("sensors.how_to_set", name=chosen.name, keys=keys))
        if len(value) > _LONGEST_VALUE or not value.isprintable():
            raise Problem(Text("sensors.bad_value", limit=_LONGEST_VALUE))
        if len(value) > 1 and value[0] + value[-1] in ('""', "''", "“”", "``"):
            value = value[1:-1]
        key = declared[folded(key)]
        chat.secrets.resolve_all({key: value}, ACTIVATION_FILE)
        await self.supervisor.configure(chosen.name, env={key: value})
        if chosen.enabled:
            return Post(Text("sensors.set_restarts", name=chosen.name, key=key))
        return Post(Text("sensors.set", name=chosen.name, key=key), (_enable_button(chosen.name),))


def _enable_button(name: str) -> Button:
    return Button(Text("sensors.enable", name=name), f"/sensor enable {name}")
