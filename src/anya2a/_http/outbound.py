"""One POST to a webhook. Each socket is checked against the address rules before it connects."""

import socket
from contextvars import ContextVar
from ipaddress import ip_address

import aiohttp
from yarl import URL

from anya2a._http.addresses import AddressRules
from anya2a._model import exact
from anya2a._model.errors import AgentError
from anya2a._model.task import StreamEvent
from anya2a._model.webhook import Webhook
from anya2a._wire.bindings.table import DIALECTS

#: A2A 1.0 advises 10 to 30.
TIMEOUT = 10

_target = ContextVar[URL]("webhook_url")


class Poster:
    def __init__(self, rules: AddressRules) -> None:
        self._rules = rules
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=self._socket, keepalive_timeout=4),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=TIMEOUT),
            headers={"User-Agent": "anya2a"},
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def post(self, webhook: Webhook, event: StreamEvent) -> str | None:
        """None if the receiver took it, or else why not. A redirect is not followed."""
        body = exact.dumps(DIALECTS[webhook.version].codec.fresh().write_event(event))
        headers = {"Content-Type": "application/a2a+json" if webhook.version == "1.0" else "application/json"}
        if webhook.token:
            headers["X-A2A-Notification-Token"] = webhook.token
        if webhook.credentials:
            headers["Authorization"] = f"{webhook.scheme or 'Bearer'} {webhook.credentials}"
        try:
            _target.set(url := self._rules.check(webhook.url))
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                return None if 200 <= response.status < 300 else f"it answered HTTP {response.status}"
        except AgentError as error:
            return error.message
        except aiohttp.ClientConnectorError as error:
            return str(error.os_error)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__  # Its text may quote the URL, which may hold a secret.

    def _socket(self, found: aiohttp.AddrInfoType) -> socket.socket:
        family, kind, protocol, _, (address, *_) = found
        if not self._rules.admits(_target.get(), ip_address(address)):
            raise PermissionError(f"{address} is private, or needs https://, and server.webhookHosts does not list it")
        return socket.socket(family, kind, protocol)
