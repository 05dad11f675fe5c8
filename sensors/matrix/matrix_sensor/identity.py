"""Cross-signs the bot's device, without which apps withhold their messages' keys from it.

An identity that the account already has is replaced only if the owner names that very one.
"""

import asyncio
import hashlib
import json
import logging
import math
import time
from pathlib import Path

from matrix_sensor.account import Account
from matrix_sensor.client import AuthRequired, Client, endpoint
from matrix_sensor.reading import part, string
from matrix_sensor.signing import SigningKey, open_secret
from sensorkit import Json
from sensorkit.courier import RARELY
from sensorkit.durable import write_whole
from sensorkit.messenger import Health, Problem, Refused, TryLater

USAGES = ("master", "self_signing", "user_signing")
STORED_KEY = "m.cross_signing.self_signing"
NO_IDENTITY = "none"

log = logging.getLogger(__name__)


class Unsigned(Problem):
    """Only the owner can get the device signed."""


class Identity:
    def __init__(self, client: Client, account: Account, health: Health, folder: Path) -> None:
        self._client = client
        self._account = account
        self._health = health
        self._folder = folder
        self._device = ""
        self._due = 0.0
        self._failures = 0

    async def attend(self, sync: Json) -> None:
        """Look at the signature after a login, and whenever the account's keys have changed.
        The bot works on without one, so no failure here stops a sync."""
        client, changed = self._client, part(sync, "device_lists").get("changed", ())
        if client.device_id != self._device or client.user_id in changed:
            self._device, self._due = client.device_id, 0
        if time.monotonic() < self._due:
            return
        self._due = math.inf
        try:
            await self._sign_device()
        except Unsigned as unsigned:
            if unsigned.name == "approve_identity":
                self._try_again(0)
            await self._report(unsigned)
        except TryLater as error:
            log.warning("Could not cross-sign this device yet: %s", error)
            self._try_again(error.after)
        except (Refused, OSError, ValueError) as error:
            await self._report(Unsigned("signing_failed", error))
        else:
            self._failures = 0
            self._health.remark("")

    async def _report(self, unsigned: Unsigned) -> None:
        """Say why the device is not cross-signed. /sensors goes on showing that."""
        health, words = self._health, self._health.words
        health.remark(words("unsigned", why=health.summarise(unsigned)))
        await health.notice(words("unsigned_notice", advice=health.explain(unsigned)))

    def _try_again(self, after: float) -> None:
        self._failures += 1
        self._due = time.monotonic() + max(after, RARELY.pause(self._failures))

    async def _sign_device(self) -> None:
        client, user = self._client, self._client.user_id
        query = {"device_keys": {user: [client.device_id]}}
        known = await client.call("POST", endpoint("keys", "query"), json=query)
        master, public = (_public(part(known, f"{usage}_keys", user)) for usage in USAGES[:2])
        device = part(known, "device_keys", user, client.device_id)
        if f"ed25519:{public}" in part(device, "signatures", user):
            return
        # The signature vouches for these keys, so they are not taken on the server's word.
        own = client.olm.account.identity_keys
        if part(device, "keys") != {f"{kind}:{client.device_id}": own[kind] for kind in own}:
            raise TryLater("the server does not list this device's keys")
        key = await self._self_signing_key(_digest(master) if master else NO_IDENTITY, public)
        signed = {user: {client.device_id: key.signed(user, device)}}
        answer = await client.call("POST", endpoint("keys", "signatures", "upload"), json=signed)
        if failure := part(answer, "failures", user, client.device_id):
            raise Refused(400, string(failure, "errcode"))

    async def _self_signing_key(self, identity: str, public: str) -> SigningKey:
        """Return the key that signs devices: the bot's own, a recovered one, or a new one."""
        replaced, keys = await asyncio.to_thread(self._load)
        for key in (keys.get("self_signing"), await self._recover()):
            if key and key.public == public:
                return key
        allowed = self._account.reset_identity == identity
        if not (allowed or identity == NO_IDENTITY):
            problem = "wrong_recovery_key" if self._account.recovery_key else "other_identity"
            raise Unsigned(problem, identity=identity)
        if replaced != identity:  # Otherwise an upload of these very keys may be under way.
            keys = {usage: SigningKey() for usage in USAGES}
            seeds = {usage: key.seed for usage, key in keys.items()}
            # First, or a crash would leave the account with an identity that nobody holds.
            text = json.dumps({"replaces": identity, "seeds": seeds})
            await asyncio.to_thread(write_whole, self._path, text)
        await self._publish(keys, identity, allowed=allowed)
        return keys["self_signing"]

    async def _recover(self) -> SigningKey | None:
        if not self._account.recovery_key:
            return None
        path = endpoint("user", self._client.user_id, "account_data", STORED_KEY)
        try:
            stored = await self._client.call("GET", path)
        except Refused:
            return None
        seed = open_secret(self._account.recovery_key, STORED_KEY, stored)
        return SigningKey(seed) if seed else None

    async def _publish(self, keys: dict[str, SigningKey], identity: str, *, allowed: bool) -> None:
        """Upload the public keys. The server asks for a login before it replaces an identity, and
        gets one only if that is `allowed`: an app may have made one since the bot looked."""
        user, path = self._client.user_id, endpoint("keys", "device_signing", "upload")
        body = {
            f"{usage}_key": keys["master"].signed(user, key.described(user, usage))
            for usage, key in keys.items()
        }
        try:
            await self._client.call("POST", path, json=body)
        except AuthRequired as asked:
            if not allowed:
                raise Unsigned("identity_needs_login", identity=identity) from None
            await self._client.call("POST", path, json=body | {"auth": self._login(asked)})

    def _login(self, asked: AuthRequired) -> Json:
        if url := string(part(asked.challenge, "params", "m.oauth"), "url"):
            raise Unsigned("approve_identity", url=url)
        if not self._account.password:
            raise Unsigned("identity_needs_password")
        login = self._account.password_login(self._client.user_id)
        return login | {"session": string(asked.challenge, "session")}

    @property
    def _path(self) -> Path:
        return self._folder / f"identity-{_digest(self._client.user_id)}.json"

    def _load(self) -> tuple[str, dict[str, SigningKey]]:
        """Return the identity that the bot's own keys were made to replace, and those keys."""
        try:
            saved = json.loads(self._path.read_bytes())
            return saved["replaces"], {use: SigningKey(saved["seeds"][use]) for use in USAGES}
        except FileNotFoundError:
            pass
        except (ValueError, LookupError, TypeError):
            log.warning("%s is damaged, so the bot holds no identity", self._path)
        return "", {}


def _public(key: Json) -> str:
    return str(next(iter(part(key, "keys").values()), ""))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
