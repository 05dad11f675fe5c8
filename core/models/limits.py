"""An entry's own limits on requests and tokens a minute, and on calls at once."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from core.base.shares import Claim, Shares, Size


@dataclass(slots=True)
class Charge:
    tokens: int  # An estimate, until the caller corrects it.


class Limiter:
    """Shares the three out. What a call takes of a rate comes back a period after it began."""

    def __init__(self, rpm: int, tpm: int, concurrency: int, period: float = 60) -> None:
        self._requests = Shares(_rate(rpm)) if rpm else None
        self._tokens = Shares(_rate(tpm)) if tpm else None
        self._slots = Shares(Size.of(concurrency)) if concurrency else None
        self._period = period

    @contextlib.asynccontextmanager
    async def admit(self, tokens: int) -> AsyncIterator[Charge]:
        """Wait for room. A request that is larger than the whole allowance goes alone."""
        charge, claims = Charge(tokens), list[Claim | None]()
        try:
            # The slot comes last, so that nobody holds one while they wait for a rate.
            for shares, amount in ((self._requests, 1), (self._tokens, tokens), (self._slots, 1)):
                claims.append(claim := shares.claim(amount=amount) if shares else None)
                if claim:
                    await claim.wait()
        except asyncio.CancelledError:
            for claim in filter(None, claims):
                claim.release()
            raise
        request, spent, slot = claims
        for claim in filter(None, (request, spent)):
            asyncio.get_running_loop().call_later(self._period, claim.release)
        try:
            yield charge
        finally:
            if spent:
                spent.correct(charge.tokens)
            if slot:
                slot.release()


def _rate(total: int) -> Size:
    """Size a rate. Shares are wider than of slots, since one turn makes several calls a minute."""
    usual = Size.of(total)
    return usual._replace(per_chat=total - usual.reserve, per_speaker=usual.per_chat)
