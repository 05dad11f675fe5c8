"""Tells the owner what the Feishu app lacks: scopes, events and callbacks."""

from collections.abc import Sequence
from urllib.parse import quote

from feishu_sensor.app import FOLDER, SCOPES, App, missing_scopes
from sensorkit import Gateway
from sensorkit.messenger import Health, Problem
from sensorkit.recent import Recent


class AppHealth(Health):
    def __init__(self, gateway: Gateway, app: App) -> None:
        super().__init__(gateway, FOLDER)
        console = f"{app.host}/app"
        self.values = {"console": console, "app": f"{console}/{quote(app.id, safe='')}"}
        self._app = app
        self._missing: set[str] = set()
        self._proven = Recent("proven")

    def connected(self) -> None:
        """Show the connection. An unpublished app gets one too, and then hears nothing."""
        self.remark(self.doubt("message", "unheard_status"))
        self.connection("connected")

    def arrived(self, what: str) -> None:
        """Note that a "message" or a "press" has come, so the app is set up for them."""
        if not self._proven.get(f"{self._app.id} {what}"):
            self._proven.put(f"{self._app.id} {what}", "yes")
            self.remark(self.doubt("message", "unheard_status"))

    def doubt(self, what: str, text: str) -> str:
        """Return that text, unless a "message" or a "press" has ever arrived."""
        return "" if self._proven.get(f"{self._app.id} {what}") else self.explain(Problem(text))

    async def compare_scopes(self, granted: set[str]) -> None:
        await self.lacks(missing_scopes(granted))

    async def lacks(self, scopes: Sequence[str]) -> str:
        """Tell the owner of each scope once, and return a few words for a status."""
        news = [scope for scope in scopes if scope not in self._missing]
        self._missing |= set(scopes)
        if news:
            lines = "\n".join(
                f"- `{scope}`: {self.words(scope)}" if scope in SCOPES else f"- `{scope}`"
                for scope in news
            )
            await self.notice(self.explain(Problem("scope", scopes=",".join(news), lines=lines)))
        return self.words("scope_status", scopes=", ".join(scopes))
