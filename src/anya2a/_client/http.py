"""HTTP to one agent.

Two rules hold here. Credentials go only to the origin that they were given for, whatever a card or a redirect
says. And a message is sent again only when the agent cannot have accepted it.
"""

import asyncio
import base64
import logging
import random
import re
import time
import urllib.request
from collections.abc import Awaitable, Mapping
from email.utils import parsedate_to_datetime
from typing import TypeVar

import aiohttp
from yarl import URL

from anya2a._client.addresses import agent_url, require_https, same_origin, shown
from anya2a._client.options import Options
from anya2a._model.errors import BadReply, Error, Refused, Timeout, Unreachable, UsageError
from anya2a._model.hosts import is_loopback

logger = logging.getLogger("anya2a")

T = TypeVar("T")

_RETRIES = 3
_FIRST_DELAY = 0.25
_LONGEST_RETRY_AFTER = 60.0
_CONNECT_SECONDS = 6.0  # Four attempts and their delays fit in half a minute.
_MAX_REDIRECTS = 5
# uvicorn and Node close an idle connection after 5 s. A send that races the close could not be sent again.
_KEEP_ALIVE = 4.0

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f]*")


class Response:
    """A reply whose body is still to be read."""

    def __init__(self, raw: aiohttp.ClientResponse, url: URL, limit: int) -> None:
        self._raw = raw
        self._limit = limit
        self._size = 0
        self.url = url
        self.status = raw.status
        self.headers = raw.headers

    async def read_some(self, patience: float | None) -> bytes:
        """The next bytes, or none at the end. After a Timeout it can be read on."""
        content = self._raw.content
        try:
            chunk = content.read_nowait()
            if not chunk and not content.at_eof():
                chunk = await _within(patience, content.readany())
        except TimeoutError:
            raise Timeout(f"{shown(self.url)} was silent for {patience:g} seconds.") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise Unreachable(f"The connection to {shown(self.url)} broke.") from error
        self._size += len(chunk)
        if self._size > self._limit:
            raise BadReply(f"The reply from {shown(self.url)} is over the limit of {self._limit:,} bytes.")
        return chunk

    async def read_all(self, patience: float, limit: int | None = None) -> bytes:
        self._limit = min(self._limit, limit or self._limit)
        chunks = []
        try:
            while chunk := await self.read_some(patience):
                chunks.append(chunk)
        finally:
            self.close()
        return b"".join(chunks)

    def close(self, *, nearly_over: bool = False) -> None:
        """Stop reading. If the body is `nearly_over`, its end gets a moment to come, which saves the connection."""
        if self._raw.content.is_eof():
            self._raw.release()
        elif nearly_over:
            timer = asyncio.get_running_loop().call_later(1, self._raw.close)
            self._raw.content.on_eof(timer.cancel)
        else:
            self._raw.close()


class Http:
    def __init__(self, options: Options) -> None:
        url = agent_url(options.url, options.allow_http)
        self._options = options
        self._headers = _checked(options.headers)
        if url.user is not None:
            secret = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            self._headers = {"Authorization": f"Basic {secret}", **self._headers}
        self._query = url.query
        self._session: aiohttp.ClientSession | None = None
        self._proxies: dict[tuple[str, str | None], str | None] = {}
        #: The agent's address, less its credentials.
        self.url = url.with_user(None).with_query(None)

    async def close(self) -> None:
        if self._session is not None:
            session, self._session = self._session, None
            await session.close()

    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        repeatable: bool,
        wait: float | None,
    ) -> Response:
        """Make a request, waiting up to `wait` seconds for the reply to begin."""
        attempt = 0
        while True:
            delay = _FIRST_DELAY * 2**attempt * random.uniform(0.75, 1.25)  # noqa: S311
            attempt += 1
            try:
                response = await self._follow(method, url, headers, body, wait)
            except Unreachable as error:
                if attempt > _RETRIES or not (repeatable or error.unsent) or _is_tls(error):
                    raise
            else:
                if response.status not in ((429, 502, 503, 504) if repeatable else (429, 503)):
                    return response
                delay = max(delay, _retry_after(response.headers.get("Retry-After")))
                if attempt > _RETRIES or delay > _LONGEST_RETRY_AFTER:
                    return response
                response.close()
            await asyncio.sleep(delay)

    async def _follow(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, wait: float | None
    ) -> Response:
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._once(method, url, headers, body, wait)
            # A 303 to a POST says that the message was taken. The other redirects say that it was not.
            moved = response.status in (301, 302, 307, 308) or (response.status == 303 and method == "GET")
            if not moved or "Location" not in response.headers:
                return response
            response.close()
            try:
                url = url.join(URL(response.headers["Location"]))
            except ValueError as error:
                raise BadReply(f"{shown(url)} redirects to something that is not a URL.") from error
        raise BadReply(f"{shown(url)} redirects more than {_MAX_REDIRECTS} times.")

    async def _once(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, wait: float | None
    ) -> Response:
        target = url
        if same_origin(url, self.url):
            headers = {**headers, **self._headers} if self._headers else headers
            target = url.update_query(self._query) if self._query else url
        else:
            require_https(url, self._options.allow_http)
        session = self._session or self._open()
        try:
            proxy = self._proxy(url)
            raw = await _within(
                wait, session.request(method, target, headers=headers, data=body, allow_redirects=False, proxy=proxy)
            )
        except aiohttp.ConnectionTimeoutError:
            raise Unreachable(f"Cannot connect to {shown(url)}: no answer.", unsent=True) from None
        except aiohttp.ClientConnectorError as error:
            raise Unreachable(f"Cannot connect to {shown(url)}: {_cause(error)}.", unsent=True) from error
        except TimeoutError:
            raise Timeout(f"{shown(url)} was silent for {wait:g} seconds.") from None
        except aiohttp.ClientHttpProxyError as error:
            raise Unreachable(f"The proxy refused {shown(url)} with HTTP {error.status}.", unsent=True) from None
        except (aiohttp.ClientResponseError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise BadReply(f"{shown(url)} did not answer in HTTP.") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"The connection to {shown(url)} broke before it answered.") from error
        return Response(raw, url, self._options.max_reply)

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE),
            # One caller's cookies must not ride on another's call.
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=min(self._options.patience, _CONNECT_SECONDS)),
            headers={"User-Agent": "anya2a"},
        )
        return self._session

    def _proxy(self, url: URL) -> str | None:
        """aiohttp's `trust_env` would look this up for every request, and would add credentials from ~/.netrc."""
        key = (url.scheme, url.host)
        if key not in self._proxies:
            direct = is_loopback(url.host or "") or urllib.request.proxy_bypass(url.host or "")
            self._proxies[key] = None if direct else urllib.request.getproxies().get(url.scheme)
        return self._proxies[key]

    def refusal(self, response: Response) -> Error | None:
        """The error for a status that comes from in front of the agent, and says nothing about A2A."""
        where, status = shown(response.url), response.status
        if status in (401, 403):
            advice = "Check its credentials." if self._headers else "It needs credentials, and none were given."
            if self._headers and not same_origin(response.url, self.url):
                advice = (
                    f"Credentials go only to {self.url.origin()}. If you trust this address, give it as the agent's."
                )
            return Refused(f"{where} refused the call with HTTP {status}. {advice}", unsent=True)
        if status == 429:
            return Refused(f"{where} is limiting the rate of calls (HTTP 429).", unsent=True)
        if status in (502, 503, 504):
            return Unreachable(f"{where} is unavailable (HTTP {status}).", unsent=status == 503)
        return None


async def _within(seconds: float | None, work: Awaitable[T]) -> T:
    if seconds is None:
        return await work
    async with asyncio.timeout(seconds):
        return await work


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise UsageError("A header's name may hold only letters, digits and marks such as '-'.")
        if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
            raise UsageError(f"The value of the header {name} must be one line of text.")
    return {name: value.strip() for name, value in headers.items()}


def _is_tls(error: Error) -> bool:
    return isinstance(error.__cause__, aiohttp.ClientSSLError)


def _cause(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted ({error.certificate_error})"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name does not resolve"
    return "nothing is listening there" if isinstance(error.os_error, ConnectionRefusedError) else str(error.os_error)


def _retry_after(value: str | None) -> float:
    try:
        return (
            float(value)
            if value and value[0].isdigit()
            else parsedate_to_datetime(value or "").timestamp() - time.time()
        )
    except ValueError:
        return 0
