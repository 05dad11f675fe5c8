"""Keys and tokens: read from the configuration, and kept out of everything else."""

import os
import re
from collections.abc import Mapping

from core.texts import Problem, Text

SECRET_WORDS = "secret|token|key|passw|auth|cookie|credential"  # Any of these, in a name.
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile(SECRET_WORDS, re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^\s/:@]{0,200}:([^\s/]{1,500})@")
# Local servers take placeholders such as "ollama"; masking those would maul ordinary text.
_SHORTEST = 8


class Secrets:
    def __init__(self, environ: Mapping[str, str] = os.environ) -> None:
        self._environ = environ
        self._known: tuple[str, ...] = ()

    def expand(self, value: str, where: str) -> str:
        """Fill in each `${NAME}` from the environment; `where` names the file for the error."""

        def look_up(match: re.Match[str]) -> str:
            if not (found := self._environ.get(match[1])):
                raise Problem(Text("config.unset_variable", file=where, name=match[1]))
            return found

        return _REFERENCE.sub(look_up, value).strip()

    def resolve(self, value: str, where: str) -> str:
        """Expand a secret, and mask it from now on."""
        return self.add(self.expand(value, where))

    def resolve_all(self, values: Mapping[str, str], where: str) -> dict[str, str]:
        """Expand variables or headers. Mask those whose names say that they are secret, and the
        password in an address under any name, such as `DATABASE_URL`."""
        resolved = {
            name: (self.resolve if _SECRET_NAME.search(name) else self.expand)(value, where)
            for name, value in values.items()
        }
        for password in _PASSWORD_IN_ADDRESS.findall(" ".join(resolved.values())):
            self.add(password)
        return resolved

    def add(self, secret: str) -> str:
        bare = secret.removeprefix("Bearer ")
        if len(bare) >= _SHORTEST and bare not in self._known:
            self._known = tuple(sorted((*self._known, bare), key=len, reverse=True))
        return secret

    def mask(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, "[secret]")
        return text
