"""Where a webhook may point. A caller must not be able to aim the gateway at the network that it stands in."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from anya2a._model.errors import AgentError, Code
from anya2a._model.hosts import is_loopback

#: A NAT64 gateway sends these on to the IPv4 address in their last four bytes.
_NAT64 = ip_network("64:ff9b::/96")


class AddressRules:
    def __init__(self, allowed: Sequence[str]) -> None:
        self._names = {each.lower().rstrip(".") for each in allowed}
        self._networks = []
        for each in allowed:
            with suppress(ValueError):
                self._networks.append(ip_network(each, strict=False))

    def check(self, text: str) -> URL:
        """Refuse what the URL alone shows to be wrong. A name is judged by its addresses, at each connection."""
        try:
            url = URL(text)
            host = (url.raw_host or "").rstrip(".")
        except ValueError:
            raise _refused("is not a URL") from None
        if url.scheme not in ("http", "https") or not host or url.user is not None or url.password is not None:
            raise _refused("must be an https:// URL with no user or password")
        if host in self._names:
            return url
        try:
            address = ip_address(host)
        except ValueError:
            # Resolvers read 2130706433 and 0x7f.1 as addresses, and no real name ends in a number.
            if host.rpartition(".")[2][:1].isdigit() or (is_loopback(host) and not self._networks):
                raise _refused("is a private address, which server.webhookHosts does not list") from None
        else:
            if not self.admits(url, address):
                raise _refused("is a private address, or lacks https://, and server.webhookHosts does not list it")
            return url
        if url.scheme == "http" and not self._networks:
            raise _refused("must start with https://, unless server.webhookHosts lists its host")
        return url

    def admits(self, url: URL, address: IPv4Address | IPv6Address) -> bool:
        """Whether a connection for this URL may go to this address."""
        if isinstance(address, IPv6Address):
            inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
            address = address.ipv4_mapped or address.sixtofour or inner or address
        if (url.raw_host or "").rstrip(".") in self._names or any(address in each for each in self._networks):
            return True
        odd = address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
        return url.scheme == "https" and address.is_global and not odd


def _refused(why: str) -> AgentError:
    return AgentError(f"Invalid params: the push notification URL {why}.", code=Code.INVALID_PARAMS)
