"""The guard as pure functions: nothing here opens a socket."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from core.net.client import WebError, web_address
from core.net.guard import allows_address, allows_host, is_public, written_address

NOT_PUBLIC = """
    127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0x7F.1 127.0.0.1. 0 0.0.0.0 10.1.2.3
    172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 198.18.0.1
    224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1
    ::ffff:0:7f00:1 64:ff9b::7f00:1 64:ff9b:1::808:808 2002:7f00:1:: 2001:0:808:808::80ff:fffe
    fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff02::1 ff0e::1 2001:db8::1
"""


@pytest.mark.parametrize("host", NOT_PUBLIC.split())
def test_address_is_not_public_however_it_is_written(host):
    assert not is_public(written_address(host))


@pytest.mark.parametrize("host", ["8.8.8.8", "172.32.0.1", "2400:3200::1", "64:ff9b::808:808"])
def test_ordinary_address_is_public(host):
    assert is_public(written_address(host))


@given(st.ip_addresses(v=4) | st.ip_addresses(network="10.0.0.0/8"))
def test_every_spelling_of_an_address_gets_one_verdict(address):
    spellings = (int(address), hex(int(address)), f"[::ffff:{address}]", f"[64:ff9b::{address}]")
    hosts = [web_address(f"http://{spelling}/").raw_host for spelling in spellings]
    assert {is_public(written_address(host)) for host in hosts} == {is_public(address)}


@pytest.mark.parametrize("host", ["example.com", "cafe.de", "1.2.3.4.example", "1.2.3.4 x"])
def test_name_is_not_an_address(host):
    assert written_address(host) is None


@pytest.mark.parametrize(
    ("entry", "url", "allowed"),
    [
        ("wiki.lan", "http://WIKI.lan.:81/", True),
        (" Wiki.LAN ", "http://wiki.lan/", True),
        ("wiki.lan", "http://wiki.lan.example/", False),
        ("wiki.lan", "http://wiki.lan@other.example/", False),
        ("*.lan", "http://a.b.lan/", True),
        ("*.lan", "http://milan/", False),
        ("nas：8080", "http://nas:8080/", True),
        ("nas:8080", "http://nas/", False),
        ("https://nas:8443/files", "https://nas:8443/", True),
        ("[::1]:80", "http://[::1]/", True),
        ("文档.lan", "http://文档.lan/", True),
        ("", "http://nas/", False),
        ("nas:port", "http://nas/", False),
    ],
)
def test_allowed_hosts(entry, url, allowed):
    assert allows_host([entry], URL(url)) is allowed


def test_allowed_ranges():
    entries = ["wiki.lan", "192.168.1.7/24", "::1"]
    addresses = ("192.168.1.200", "::ffff:192.168.1.2", "::1", "192.168.2.1")
    assert [allows_address(entries, ip_address(a)) for a in addresses] == [True, True, True, False]


@pytest.mark.parametrize(
    "link",
    ["file:///notes", "ftp://a/", "example.com", "http://", "http://[", "http://a/" + "x" * 9000],
    ids=lambda link: link[:20],
)
def test_only_http_and_https_are_web_addresses(link):
    with pytest.raises(WebError, match="not a web address"):
        web_address(link)
