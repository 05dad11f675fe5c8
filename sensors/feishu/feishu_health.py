"""What the owner is told about the sensor: its status, and notices of what to mend."""

from feishu_app import App
from sensorkit import Gateway
from sensorkit.catalogue import Catalogue
from sensorkit.gateway import State


class Health:
    """A bot that hears but cannot answer is not shown as connected."""

    def __init__(self, gateway: Gateway, words: Catalogue, app: App) -> None:
        self._gateway = gateway
        self._words = words
        self._console = app.console
        self._link: tuple[State, str] = ("connecting", "")
        self._cannot_send = ""

    def link(self, state: State, detail: str = "") -> None:
        self._link = (state, detail)
        self._show()

    def sending(self, trouble: str) -> None:
        """Why nothing can be sent; empty once something has been."""
        self._cannot_send = trouble
        self._show()

    async def ask_for(self, variables: list[str]) -> None:
        names = self._words("and").join(variables)
        commands = "\n".join(f"`/sensor set feishu {name} VALUE`" for name in variables)
        self.link("waiting", await self.report("missing", names=names, commands=commands))

    async def report(self, problem: str, **values: object) -> str:
        """Send the problem's notice, and return its few words for a status."""
        await self._gateway.notice(self._words(problem, console=self._console, **values))
        return self._words(f"{problem}_status", **values)

    def _show(self) -> None:
        if self._link[0] == "connected" and self._cannot_send:
            self._gateway.status("failed", self._cannot_send)
        else:
            self._gateway.status(*self._link)
