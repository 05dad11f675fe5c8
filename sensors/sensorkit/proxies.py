"""Which proxy the environment asks for."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """From HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY, in either letter case."""
    address, proxies = urlsplit(url), getproxies()
    scheme = {"ws": "http", "wss": "https"}.get(address.scheme, address.scheme)
    proxy = (proxies.get(scheme) or proxies.get("all") or "").strip()
    if not proxy or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
