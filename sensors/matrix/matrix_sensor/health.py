"""What the owner is told: the line in /sensors, and notices of what to mend."""

from sensorkit import Gateway
from sensorkit.catalogue import Catalogue


class Health:
    def __init__(self, gateway: Gateway, words: Catalogue) -> None:
        self._gateway = gateway
        self._words = words
        self._barred = False
        self._unsigned = ""

    async def ask_for(self, variables: list[str]) -> None:
        names = ", ".join(variables)
        self._gateway.status("waiting", self._words("missing_status", names=names))
        commands = "\n".join(self._words(f"set_{name.lower()}") for name in variables)
        await self._gateway.notice(self._words("missing", names=names, commands=commands))

    async def fail(self, problem: str, **values: object) -> None:
        self._gateway.status("failed", self._words(f"{problem}_status", **values))
        await self._gateway.notice(self._words(problem, **values))

    def retrying(self, reason: object) -> None:
        self._gateway.status("connecting", self._words("retrying", reason=reason))

    def synced(self) -> None:
        """A bot that hears but may not write is not shown as connected."""
        if not self._barred:
            self._gateway.status("connected", self._unsigned)

    async def unsigned(self, problem: str, **values: object) -> None:
        """Say why the device is not cross-signed. /sensors goes on showing that."""
        self._unsigned = self._words("unsigned", why=self._words(f"{problem}_status", **values))
        advice = self._words(problem, **values)
        await self._gateway.notice(self._words("unsigned_notice", advice=advice))

    def signed(self) -> None:
        self._unsigned = ""

    async def barred(self, reason: object) -> None:
        self._barred = True
        await self.fail("barred", reason=reason)

    def sent(self) -> None:
        if self._barred:
            self._barred = False
            self.synced()
