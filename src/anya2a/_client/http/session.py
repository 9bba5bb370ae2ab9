"""HTTP to one agent: credentials, redirects and retries.

Two rules hold here. Credentials go only to the origins that they were given for, whatever a card or a redirect
says. And a message is sent again only when the agent cannot have accepted it, unless the policy asks for more.
"""

import asyncio
import base64
import itertools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, urlencode
from weakref import WeakSet

from yarl import URL

from anya2a._client.auth.base import Auth, Outgoing, Several
from anya2a._client.auth.caller import for_every_caller
from anya2a._client.auth.headers import Header
from anya2a._client.auth.sources import Value
from anya2a._client.http import retry
from anya2a._client.http.addresses import agent_url, bare, origin, require_https, shown
from anya2a._client.http.response import Response, Untrusted
from anya2a._client.http.transport import Transport
from anya2a._client.options import Options
from anya2a._client.recent import Recent
from anya2a._model import exact
from anya2a._model.card import Card
from anya2a._model.errors import AgentError, BadReply, Error, Refused, Unreachable
from anya2a._model.limits import MIB

E = TypeVar("E", bound=Error)

_MAX_REDIRECTS = 5  # As RFC 2068 advised. An agent needs one for https and one for a closing slash.
#: Shorter values, such as the `true` of a header that is only a flag, would be found in innocent text.
_SHORTEST_SECRET = 6
_REMEMBERED_SECRETS = 64  # Tokens are renewed, and a server can quote only one that it was sent lately.
#: Characters of a server's reason that are repeated. AWS's for a wrong signature quotes the whole request.
_MAX_REASON = 300


class Http:
    def __init__(self, options: Options) -> None:
        given = [agent_url(url, options.allow_http) for url in (options.url, options.endpoint) if url]
        self.options = options
        self.transport = Transport(options.patience, options.max_reply, options.variables)
        #: Work that callers share, so that none of them may end it: discovery, and fetching tokens. `close` ends it.
        self.tasks: WeakSet[asyncio.Task[Any]] = WeakSet()
        self._queries = {origin(url): url.query for url in reversed(given)}
        self._queries |= {origin(url): url.query for url in given if url.query}
        self._auth = options.auth
        if (url := next((url for url in given if url.user is not None), None)) is not None:
            pair = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            self._auth = Several([Header("Authorization", Value(pair), "Basic"), options.auth])
        self._signs = self._auth.label != Auth.label
        self._secrets = Recent[None](_REMEMBERED_SECRETS)
        self._secrets.update((value, None) for url in given for value in (url.password or "", *url.query.values()))
        #: The agent's address and any endpoint that the user gave, less their credentials.
        self.url, self.endpoint = bare(given[0]), bare(given[1]) if len(given) > 1 else None
        #: The agent's card, for credentials that go where it asks.
        self.card: Card | None = None

    async def close(self) -> None:
        if running := [task for task in self.tasks if task.cancel()]:
            await asyncio.wait(running)
        await self.transport.close()

    async def get(self, url: URL, headers: Mapping[str, str] = {}) -> Response:
        """Ask for a JSON document that is not a call's reply, such as a card."""
        headers = {"Accept": "application/json", **self.options.platform.headers(None), **headers}
        with for_every_caller():
            return await self.request("GET", url, headers, None, is_read=True, wait=self.options.patience)

    async def request(
        self, method: str, url: URL, headers: dict[str, str], body: bytes | None, *, is_read: bool, wait: float | None
    ) -> Response:
        """Make a request, waiting up to `wait` seconds for each attempt's reply to begin."""
        policy, retries = self.options.retry, 0
        repeatable = is_read or policy.resend
        while True:
            try:
                response = await self._follow(Outgoing(method, url, headers, body, self._post_form), wait)
            except Unreachable as error:
                passing = (repeatable or error.unsent) and not isinstance(error, Refused | Untrusted)
                if not passing or (pause := retry.next_delay(policy, retries)) is None:
                    error.unsent &= not (retries and policy.resend)
                    raise
            else:
                if response.status < 400:
                    return response
                passing = response.status in ((429, 502, 503, 504) if repeatable else (429, 503))
                asked = retry.retry_after(response.headers.get("Retry-After"))
                if not passing:
                    passing = self.options.platform.retries(response.status, await self.error_body(response), is_read)
                if not passing or (pause := retry.next_delay(policy, retries, asked)) is None:
                    return response
                response.close()
            await asyncio.sleep(pause)
            retries += 1

    async def error_body(self, response: Response) -> bytes:
        return await response.read_all(self.options.patience, MIB)

    async def _follow(self, request: Outgoing, wait: float | None) -> Response:
        for _ in range(_MAX_REDIRECTS + 1):
            url, response = request.url, await self._exchange(request, wait)
            # A 303 to a POST says that the message was taken. The other redirects say that it was not.
            moved = response.status in (301, 302, 307, 308) or (response.status == 303 and request.method == "GET")
            if not moved or "Location" not in response.headers:
                return response
            response.close()
            try:
                request.url = url.join(URL(response.headers["Location"]))
            except ValueError:
                raise BadReply(f"{shown(url)} redirects to something that is not a URL.") from None
        raise BadReply(f"{shown(request.url)} redirects more than {_MAX_REDIRECTS} times.")

    async def _exchange(self, request: Outgoing, wait: float | None) -> Response:
        """With the credentials that are for the request's origin, and again if they are refused and can be renewed."""
        url, query = request.url, self._queries.get(origin(request.url))
        trust = self._auth.tls(own_origin=query is not None)
        if query is None:
            require_https(url, self.options.allow_http)
            # A redirect often repeats the query that it was asked with.
            request.url = url.without_query_params(*(key for key, value in url.query.items() if value in self._secrets))
        elif query or url.user is not None:
            request.url = url.with_user(None).update_query(query)
        if query is None or not self._signs:
            return await self.transport.exchange(request, trust, wait)
        response = await self.transport.exchange(first := await self._signed(request), trust, wait)
        if response.status not in self._auth.refused_with:
            return response
        await self.error_body(response)
        self._auth.forget(first)
        second = await self._signed(request)
        return response if second.secrets == first.secrets else await self.transport.exchange(second, trust, wait)

    async def _signed(self, request: Outgoing) -> Outgoing:
        signed = Outgoing(request.method, request.url, dict(request.headers), request.body, self._post_form)
        signed.card, signed.variables, signed.tasks = self.card, self.options.variables(), self.tasks
        await self._auth.sign(signed)
        for secret in signed.secrets:
            self._secrets[secret] = None
        return signed

    async def _post_form(self, url: str, form: Mapping[str, str], headers: Mapping[str, str]) -> tuple[int, bytes]:
        """For a token endpoint. No redirect is followed, since the form holds a secret."""
        target = agent_url(url, self.options.allow_http)
        headers = {**headers, "Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        request = Outgoing("POST", target, headers, urlencode(form).encode(), self._post_form)
        trust = self._auth.tls(own_origin=origin(target) in self._queries)
        for retries in itertools.count():
            try:
                response = await self.transport.exchange(request, trust, self.options.patience)
                body = await self.error_body(response)
            except BadReply as error:
                raise Refused(error.message) from None
            asked = retry.retry_after(response.headers.get("Retry-After"))
            busy = response.status == 429 or (response.status == 503 and asked > 0)
            if not busy or (pause := retry.next_delay(self.options.retry, retries, asked)) is None:
                break
            await asyncio.sleep(pause)
        return response.status, body

    def refusal(self, response: Response) -> Error | None:
        """The error for a status that comes from in front of the agent, and says nothing about A2A."""
        where, status = shown(response.url), response.status
        reason = " ".join(self.hide(explanation(response.body or b"")).split())[:_MAX_REASON]
        said = reason and f" It said: {reason}"
        if status in (401, 403):
            sent = any(self._secrets)
            advice = "Check its credentials." if sent else "It needs credentials, and none were given."
            if origin(response.url) not in self._queries and (sent or self._signs):
                own = self.url.origin()
                advice = f"Credentials go only to {own}. If you trust this address, give it as the endpoint."
            return Refused(f"{where} refused the call with {response.status_text}. {advice}{said}", unsent=True)
        if status == 429:
            return Refused(f"{where} is limiting the rate of calls ({response.status_text}).", unsent=True)
        if status in (502, 503, 504):
            return Unreachable(f"{where} is unavailable ({response.status_text}).", unsent=status == 503)
        return self.options.platform.refusal(response.url.path, status, said.strip())

    def redacted(self, error: E) -> E:
        """The error without our credentials, which some servers quote back."""
        error.message = self.hide(error.message)
        error.args = (error.message,)
        if isinstance(error, AgentError):
            error.data = self.hide(error.data)
        return error

    def hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        for secret in self._secrets if isinstance(value, str) else ():
            # Or its last word, for a header that was given whole, with its scheme.
            for form in (secret, quote(secret, safe=""), quote_plus(secret), secret.rpartition(" ")[2]):
                value = value.replace(form, "[hidden]") if len(form) >= _SHORTEST_SECRET else value
        return value


def explanation(body: bytes) -> str:
    """What a platform in front of the agent said, if it said it in one of the usual ways."""
    with suppress(ValueError):
        match exact.loads(body):
            case {"error": {"message": str(said)}} | {"message": str(said)}:
                return said
            case {"Message": str(said)} | {"detail": str(said)}:  # AWS, and FastAPI.
                return said
    return ""
