"""One HTTP exchange on aiohttp, through any proxy that the environment names. Its errors become ours here.

None of aiohttp's exceptions is chained, since some quote the URL, and a URL may hold a key.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING
from weakref import WeakSet

import aiohttp
from yarl import URL

from anya2a._client.auth.base import Outgoing
from anya2a._client.auth.proxies import proxy_for
from anya2a._client.auth.trust import Trust
from anya2a._client.http.addresses import shown
from anya2a._client.http.response import END_WAIT, Response, Untrusted, silent
from anya2a._client.http.silence import SilenceLimit
from anya2a._model.errors import BadReply, Unreachable, UsageError
from anya2a._model.limits import MIB
from anya2a._wire.bindings.grpc import GRPC, NEEDS_EXTRA

if TYPE_CHECKING:
    from anya2a._client.http.grpc import GrpcTransport

_CONNECT_SECONDS = 6.0  # Four attempts and their delays fit in half a minute.
# uvicorn and Node close an idle connection after 5 s. A send that races the close could not be sent again.
_KEEP_ALIVE = 4.0
_HELD_OPEN = 86400.0  # A day, since aiohttp has no value for never.


class _HttpResponse(Response):
    def __init__(
        self, raw: aiohttp.ClientResponse, url: URL, limit: int, silence: SilenceLimit, ending: WeakSet[Response]
    ) -> None:
        super().__init__(url, raw.status, raw.headers, limit)
        self._raw = raw
        self._silence = silence
        self._ending = ending

    async def read_some(self, patience: float | None) -> bytes:
        content = self._raw.content
        try:
            with self._silence.of(None if content.is_eof() else patience):
                chunk = await content.readany()
        except TimeoutError:
            raise silent(self.url, patience) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise Unreachable(f"The connection to {shown(self.url)} broke.") from None
        self._count(len(chunk))
        return chunk

    def close(self, *, nearly_over: bool = False) -> None:
        self._silence.close()
        if self._raw.content.is_eof():
            self._raw.release()
        elif nearly_over:
            self._ending.add(self)
            self._raw.content.on_eof(asyncio.get_running_loop().call_later(END_WAIT, self.close).cancel)
        else:
            self._raw.close()


class Transport:
    def __init__(self, patience: float, max_reply: int, variables: Callable[[], Mapping[str, str]]) -> None:
        self._variables = variables
        self._connect_seconds = min(patience, _CONNECT_SECONDS)
        self._max_reply = max_reply
        self._session: aiohttp.ClientSession | None = None
        self._keep_alive = _KEEP_ALIVE
        self._opened: list[aiohttp.ClientSession] = []
        self._grpc: GrpcTransport | None = None
        self._proxies: dict[tuple[str, str | None], str | None] = {}
        self._ending = WeakSet[Response]()  # Replies whose last bytes are still to come.

    async def close(self) -> None:
        while self._ending:
            self._ending.pop().close()
        self._session = None
        while self._opened:
            await self._opened.pop().close()
        if self._grpc:
            await self._grpc.close()

    def hold_connections(self) -> None:
        """From now on, leave it to the server to close a connection that is idle."""
        if self._keep_alive != _HELD_OPEN:
            self._keep_alive, self._session = _HELD_OPEN, None

    async def exchange(self, request: Outgoing, trust: Trust | None, wait: float | None) -> Response:
        """Send a request, and wait up to `wait` seconds for its reply to begin."""
        method, url, headers, body = request.method, request.url, request.headers, request.body
        if method == GRPC:
            return await (self._grpc or self._open_grpc()).exchange(url, headers, body or b"", trust, wait)
        session, proxy, tls = self._session or self._open(), self._proxy(url), trust.context if trust else None
        silence, raw = SilenceLimit(asyncio.get_running_loop()), None
        try:
            with silence.of(wait):
                raw = await session.request(
                    method, url, headers=headers, data=body, allow_redirects=False, proxy=proxy, ssl=tls or True
                )
            return _HttpResponse(raw, url, self._max_reply, silence, self._ending)
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"Cannot connect to {shown(url)}: no answer.", unsent=True) from None
        except aiohttp.ClientConnectorError as error:
            failure = Untrusted if isinstance(error, aiohttp.ClientSSLError) else Unreachable
            raise failure(f"Cannot connect to {shown(url)}: {_cause(error)}.", unsent=True) from None
        except TimeoutError:
            raise silent(url, wait) from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"The proxy refused {shown(url)} with HTTP {error.status}.", unsent=True) from None
        except (aiohttp.ClientResponseError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise BadReply(f"{shown(url)} did not answer in HTTP.") from None
        except (aiohttp.ClientError, OSError):
            # Under TLS 1.3, this is all that a client sees when its certificate is refused.
            hint = " It may want a client certificate." if url.scheme == "https" and method == "GET" else ""
            raise Unreachable(f"The connection to {shown(url)} broke before it answered.{hint}") from None
        finally:
            if raw is None:
                silence.close()

    def _open(self) -> aiohttp.ClientSession:
        # asyncio allocates 256 KiB for each read. glibc maps and unmaps a block of that size every time, which is
        # a seventh of a call's CPU, until it has once freed a larger one (M_MMAP_THRESHOLD in mallopt(3)).
        bytes(MIB)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=self._keep_alive),
            # One caller's cookies must not ride on another's call.
            cookie_jar=aiohttp.DummyCookieJar(),
            # `connect` covers the name lookup and TLS too. aiohttp would round it up to a whole second.
            timeout=aiohttp.ClientTimeout(total=None, connect=self._connect_seconds, ceil_threshold=60),
            headers={"User-Agent": "anya2a"},
        )
        self._opened.append(self._session)
        return self._session

    def _open_grpc(self) -> "GrpcTransport":
        try:
            from anya2a._client.http.grpc import GrpcTransport
        except ImportError as error:
            raise UsageError(NEEDS_EXTRA, unsent=True) from error
        self._grpc = GrpcTransport(self._connect_seconds, self._max_reply, self._variables())
        return self._grpc

    def _proxy(self, url: URL) -> str | None:
        """aiohttp's `trust_env` would look this up for every request, and would add credentials from ~/.netrc."""
        key = (url.scheme, url.host)
        if key not in self._proxies:
            self._proxies[key] = proxy_for(url, self._variables())
        return self._proxies[key]


def _cause(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return f"the proxy at {error.host}:{error.port} does not answer"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its certificate is not trusted ({why}). If a private CA signed it, name that CA in the TLS settings"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name does not resolve"
    return "nothing is listening there" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)
