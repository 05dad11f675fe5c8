"""What tells a command's programs of the proxy, and the model of what the proxy cannot carry."""

import re
from collections.abc import Sequence

from core.base.texts import Text
from core.net.guard import allows_address, written_address
from core.sandbox.network.indexes import Indexes
from core.sandbox.sandbox import PROXY_PORT

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_WENT_DIRECTLY = (
    r"Network is unreachable|ENETUNREACH|EAI_AGAIN|Temporary failure in name resolution"
    r"|Could not resolve host"
)
_FOUND_NOTHING_HERE = r"Connection refused|ECONNREFUSED|Failed to connect to (localhost|127\.)"


def proxy_variables(fetch_allow: Sequence[str], indexes: Indexes) -> dict[str, str]:
    """Write them. A name of loopback means the sandbox, unless the owner opened the machine's."""
    opened = " ".join([*fetch_allow, *(url.host or "" for url in indexes.origins)]).lower()
    names = set(re.findall(r"[\w.-]+|(?<![\w:])::1\b", opened))
    own = [
        name
        for name in _LOOPBACK
        if name not in names
        and not ((address := written_address(name)) and allows_address(fetch_allow, address))
    ]
    proxy = f"http://127.0.0.1:{PROXY_PORT}"
    lower = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ",".join(own)}
    return {**lower, **{k.upper(): v for k, v in lower.items()}, "NODE_USE_ENV_PROXY": "1"}


def hints(output: str) -> list[Text]:
    """Explain a failed command's connections that never came to the proxy."""
    signs = {"sandbox.only_proxy": _WENT_DIRECTLY, "sandbox.own_loopback": _FOUND_NOTHING_HERE}
    return [Text(key) for key, sign in signs.items() if re.search(sign, output)]
