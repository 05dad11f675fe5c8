"""Which addresses a link from outside may lead to. Nothing here touches the network."""

import contextlib
import re
import socket
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# What `is_global` gets wrong in some versions of Python, and Azure's host services.
_SPECIAL = tuple(
    map(
        ip_network,
        ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16", "2001::/23", "2002::/16", "3fff::/20"),
    )
)


def written_address(host: str) -> Address | None:
    """Read the address that `host` spells out, also as `2130706433`, `0x7f.1` or `0177.0.0.1`."""
    with contextlib.suppress(ValueError):
        return ip_address(host)
    if re.fullmatch(r"[0-9a-fx.]+", host, re.IGNORECASE):
        with contextlib.suppress(OSError):
            return IPv4Address(socket.inet_aton(host.removesuffix(".")))
    return None


def is_public(address: Address) -> bool:
    address = _carried(address)
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


def allows_host(entries: Iterable[str], url: URL) -> bool:
    """Tell whether `fetch_allow` names the host: `wiki.lan`, `*.lan`, `nas:8080`, or a URL."""
    host = (url.raw_host or "").removesuffix(".")
    for entry in entries:
        entry = entry.strip().replace("：", ":")
        try:
            rule = URL(entry if "://" in entry else f"//{entry}")
            name, port = (rule.raw_host or "").removesuffix("."), rule.explicit_port
        except ValueError:
            continue
        matches = host.endswith(name[1:]) if name.startswith("*.") else host == name
        if name and matches and port in (None, url.port):
            return True
    return False


def allows_address(entries: Iterable[str], address: Address) -> bool:
    """Tell whether `fetch_allow` holds the address, alone or in a range like `192.168.1.0/24`."""
    for entry in entries:
        with contextlib.suppress(ValueError):
            if _carried(address) in ip_network(entry.strip(), strict=False):
                return True
    return False


def _carried(address: Address) -> Address:
    """Give the IPv4 address that packets to an IPv4-mapped or NAT64 address end up at."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address
