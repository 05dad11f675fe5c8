"""What the owner is told about the sensor: its status, and notices of what to mend."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from feishu_sensor.app import App
from sensorkit import Gateway
from sensorkit.catalogue import Catalogue
from sensorkit.gateway import State
from sensorkit.recent import Recent

MISSING_SECONDS = 3600  # For so long a scope that was found missing is not tried again unasked.
# A scope that the sensor asks for, and the older or broader one that does its work too.
SUBSTITUTES = {
    "im:message:readonly": "im:message",
    "im:message.reactions:write_only": "im:message",
    "im:message:send_as_bot": "im:message",
    "im:resource": "im:resource:upload",
    "im:message.group_msg": "im:message.group_msg:readonly",
}


def wanted_scopes() -> list[str]:
    permissions = json.loads((Path(__file__).parents[1] / "permissions.json").read_bytes())
    return [*permissions["scopes"], *permissions["optional_scopes"]]


class Health:
    """A bot that hears but cannot answer is not shown as connected."""

    def __init__(self, gateway: Gateway, words: Catalogue, app: App) -> None:
        self._gateway = gateway
        self._words = words
        self._app = app
        self._link: tuple[State, str] = ("connecting", "")
        self._cannot_send = ""
        self._wanted = wanted_scopes()
        self._missing: dict[str, float] = {}  # When each scope was last found to be.
        self._proven = Recent("proven")

    def link(self, state: State, detail: str = "") -> None:
        self._link = (state, detail)
        self._show()

    def sending(self, trouble: str) -> None:
        """Why nothing can be sent; empty once something has been."""
        self._cannot_send = trouble
        self._show()

    def arrived(self, what: str) -> None:
        """A "message" or a "press" has come, which proves that the app is set up for them."""
        if not self._has_had(what):
            self._proven.put(f"{self._app.id} {what}", "yes")
            self._show()

    @property
    def doubt_about_buttons(self) -> str:
        """Feishu tells only the person who pressed of error 200340, so a card must explain it."""
        return "" if self._has_had("press") else self._words("buttons_hint", app=self._app.page)

    async def ask_for(self, variables: list[str]) -> None:
        names = self._words("and").join(variables)
        commands = "\n".join(f"`/sensor set feishu {name} VALUE`" for name in variables)
        self.link("waiting", await self.report("missing", names=names, commands=commands))

    async def report(self, problem: str, **values: object) -> str:
        """Send the problem's notice, and return its few words for a status."""
        await self._gateway.notice(self.explain(problem, **values))
        return self._words(f"{problem}_status", **values)

    def explain(self, problem: str, **values: object) -> str:
        """Put a problem into words, with the links to where it is mended."""
        return self._words(problem, console=self._app.console, app=self._app.page, **values)

    async def compare_scopes(self, granted: set[str]) -> None:
        held = granted | {scope for scope, other in SUBSTITUTES.items() if other in granted}
        await self.lacks([scope for scope in self._wanted if scope not in held])

    def is_missing(self, scope: str) -> bool:
        """Whether the app has lately been found to lack it."""
        return time.time() - self._missing.get(scope, 0) < MISSING_SECONDS

    async def lacks(self, scopes: Sequence[str]) -> str:
        """Tell the owner of each scope once, and return a few words for a status."""
        news = [scope for scope in scopes if scope not in self._missing]
        self._missing |= dict.fromkeys(scopes, time.time())
        if news:
            lines = (
                f"- `{scope}`: {self._words(scope)}" if scope in self._wanted else f"- `{scope}`"
                for scope in news
            )
            await self.report("scope", scopes=",".join(news), lines="\n".join(lines))
        return self._words("scope_status", scopes=", ".join(scopes))

    def _has_had(self, what: str) -> bool:
        return self._proven.get(f"{self._app.id} {what}") is not None

    def _show(self) -> None:
        if self._link[0] != "connected":
            self._gateway.status(*self._link)
        elif self._cannot_send:
            self._gateway.status("failed", self._cannot_send)
        elif self._has_had("message"):
            self._gateway.status("connected")
        else:  # An unpublished app connects like any other, and then hears nothing.
            self._gateway.status("connected", self._words("unheard_status", app=self._app.page))
