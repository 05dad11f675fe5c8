"""Which proxy the environment asks for."""

import contextlib
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """Choose a URL's proxy as the service does, from the variables that it has tidied."""
    address, proxies = urlsplit(url), getproxies()
    scheme = {"ws": "http", "wss": "https"}.get(address.scheme, address.scheme)
    host, port = address.hostname or "", address.port or (443 if scheme == "https" else 80)
    for entry in proxies.get("no", "").split(","):
        with contextlib.suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return None
    proxy = proxies.get(scheme) or proxies.get("all")
    return None if proxy_bypass(f"{host}:{port}") else proxy
