"""Tells this machine's own pages and names from others."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    """Whether a host is this machine. No name is looked up, as anyone can point theirs at 127.0.0.1."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return f".{host.removesuffix('.')}".endswith(".localhost")


def is_local_url(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(url).hostname or "")
    return False
