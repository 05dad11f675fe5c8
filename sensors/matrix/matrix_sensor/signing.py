"""The cryptography of cross-signing, which nio lacks: signing keys, and reading secret storage."""

import hmac
import secrets
from dataclasses import dataclass, field

import base58
import nio  # type: ignore[import-untyped]
from Crypto.Cipher import AES
from Crypto.Hash import SHA256
from Crypto.Protocol.KDF import HKDF
from Crypto.Signature import eddsa
from unpaddedbase64 import decode_base64, encode_base64

from sensorkit import Json

RECOVERY_PREFIX = b"\x8b\x01"


@dataclass(frozen=True)
class SigningKey:
    seed: str = field(repr=False, default_factory=lambda: encode_base64(secrets.token_bytes(32)))

    @property
    def public(self) -> str:
        key = eddsa.import_private_key(decode_base64(self.seed)).public_key()
        return encode_base64(key.export_key(format="raw"))

    def described(self, user_id: str, usage: str) -> Json:
        """Return the public key as the server stores it."""
        keys = {f"ed25519:{self.public}": self.public}
        return {"user_id": user_id, "usage": [usage], "keys": keys}

    def signed(self, user_id: str, content: Json) -> Json:
        """Return the content with this key's signature in place of any others."""
        bare = {k: v for k, v in content.items() if k not in ("signatures", "unsigned")}
        signer = eddsa.new(eddsa.import_private_key(decode_base64(self.seed)), "rfc8032")
        signature = encode_base64(signer.sign(nio.Api.to_canonical_json(bare).encode()))
        return bare | {"signatures": {user_id: {f"ed25519:{self.public}": signature}}}


def open_secret(recovery_key: str, name: str, stored: Json) -> str | None:
    """Decrypt a secret from the account's storage. Returns None if the key does not open it."""
    try:
        # The prefix, the key, and a parity byte, for which the secret's own MAC stands in.
        raw = base58.b58decode("".join(recovery_key.strip("\"'`“”").split()))
        key = raw.removeprefix(RECOVERY_PREFIX)[:32]
        derived = HKDF(key, 64, bytes(32), SHA256, context=name.encode())
        cipher_key, mac_key = derived[:32], derived[32:]
        for copy in stored["encrypted"].values():  # One for each key that the account has had.
            text, iv, mac = (decode_base64(copy[part]) for part in ("ciphertext", "iv", "mac"))
            if hmac.compare_digest(hmac.digest(mac_key, text, "sha256"), mac):
                cipher = AES.new(cipher_key, AES.MODE_CTR, nonce=b"", initial_value=iv)
                return cipher.decrypt(text).decode()
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return None
