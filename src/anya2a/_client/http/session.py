"""HTTP to one agent: credentials, redirects and retries.

Two rules hold here. Credentials go only to the origins that they were given for, whatever a card or a redirect
says. And a message is sent again only when the agent cannot have accepted it, unless the policy asks for more.
"""

import asyncio
import base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, urlencode

from yarl import URL

from anya2a._client.auth.base import Auth, Outgoing, Several
from anya2a._client.auth.headers import Header
from anya2a._client.auth.sources import Value
from anya2a._client.http import retry
from anya2a._client.http.addresses import agent_url, origin, require_https, shown
from anya2a._client.http.transport import Response, Transport, Untrusted
from anya2a._client.options import Options
from anya2a._model import exact
from anya2a._model.card import Card
from anya2a._model.errors import AgentError, BadReply, Error, Refused, Unreachable
from anya2a._model.limits import MIB

E = TypeVar("E", bound=Error)

_MAX_REDIRECTS = 5
#: Shorter values, such as the `true` of a header that is only a flag, would be found in innocent text.
_SHORTEST_SECRET = 6
_REMEMBERED_SECRETS = 64
#: Characters of a server's reason that are repeated. AWS's for a wrong signature quotes the whole request.
_MAX_REASON = 300


class Http:
    def __init__(self, options: Options) -> None:
        given = [agent_url(url, options.allow_http) for url in (options.url, options.endpoint) if url]
        self.options = options
        self._variables = (options.auth or Auth())._variables
        self.transport = Transport(options.patience, options.max_reply, self._variables)
        self._queries = {origin(url): url.query for url in reversed(given)}
        self._queries |= {origin(url): url.query for url in given if url.query}
        self._auth = options.auth if options.auth and options.auth.label != Auth.label else None
        if (url := next((url for url in given if url.user is not None), None)) is not None:
            pair = base64.b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            self._auth = Several([Header("Authorization", Value(pair), "Basic"), options.auth or Auth()])
        self._secrets = dict.fromkeys(value for url in given for value in (url.password or "", *url.query.values()))
        #: The agent's address and any endpoint that the user gave, less their credentials.
        self.url, self.endpoint = _bare(given[0]), _bare(given[1]) if len(given) > 1 else None
        #: The agent's card, for credentials that go where it asks.
        self.card: Card | None = None

    async def close(self) -> None:
        await self.transport.close()

    async def request(
        self,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        *,
        is_read: bool,
        wait: float | None,
    ) -> Response:
        """Make a request, waiting up to `wait` seconds for each attempt's reply to begin."""
        policy, retries = self.options.retry, 0
        repeatable = is_read or policy.resend
        while True:
            asked = 0.0
            try:
                response = await self._follow(method, url, headers, body, wait)
            except Unreachable as error:
                if (
                    retries >= policy.count
                    or not (repeatable or error.unsent)
                    or isinstance(error, Refused | Untrusted)
                ):
                    error.unsent &= not (retries and policy.resend)
                    raise
            else:
                if response.status < 400:
                    return response
                passing = response.status in ((429, 502, 503, 504) if repeatable else (429, 503))
                asked = retry.retry_after(response.headers.get("Retry-After"))
                if not passing:
                    passing = self.options.preset.retries(response.status, await self.error_body(response), is_read)
                if not passing or retries >= policy.count or asked > retry.LONGEST_RETRY_AFTER:
                    return response
                response.close()
            await asyncio.sleep(max(asked, retry.delay(policy, retries)))
            retries += 1

    async def error_body(self, response: Response) -> bytes:
        return await response.read_all(self.options.patience, MIB)

    async def _follow(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, wait: float | None
    ) -> Response:
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self._signed(method, url, headers, body, wait)
            # A 303 to a POST says that the message was taken. The other redirects say that it was not.
            moved = response.status in (301, 302, 307, 308) or (response.status == 303 and method == "GET")
            if not moved or "Location" not in response.headers:
                return response
            response.close()
            try:
                url = url.join(URL(response.headers["Location"]))
            except ValueError:
                raise BadReply(f"{shown(url)} redirects to something that is not a URL.") from None
        raise BadReply(f"{shown(url)} redirects more than {_MAX_REDIRECTS} times.")

    async def _signed(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None, wait: float | None
    ) -> Response:
        auth, query = self._auth, self._queries.get(origin(url))
        if query is None:
            require_https(url, self.options.allow_http)
            # A redirect often repeats the query that it was asked with.
            url = url.without_query_params(*(key for key, value in url.query.items() if value in self._secrets))
            return await self.transport.exchange(
                method, url, headers, body, auth.tls(own_origin=False) if auth else None, wait
            )
        url = url.with_user(None).update_query(query) if query or url.user is not None else url
        if auth is None:
            return await self.transport.exchange(method, url, headers, body, None, wait)
        first = await self._sign(auth, method, url, headers, body)
        response = await self.transport.exchange(
            method, first.url, first.headers, body, auth.tls(own_origin=True), wait
        )
        if response.status not in auth._refused_with:
            return response
        await self.error_body(response)
        auth.forget(first)
        second = await self._sign(auth, method, url, headers, body)
        if second.secrets == first.secrets:
            return response
        return await self.transport.exchange(method, second.url, second.headers, body, auth.tls(own_origin=True), wait)

    async def _sign(
        self, auth: Auth, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Outgoing:
        request = Outgoing(method, url, dict(headers), body, self.card, self._post_form, self._variables())
        await auth.sign(request)
        for secret in request.secrets:
            self._secrets[secret] = self._secrets.pop(secret, None)
        while len(self._secrets) > _REMEMBERED_SECRETS:
            del self._secrets[next(iter(self._secrets))]
        return request

    async def _post_form(self, url: str, form: Mapping[str, str], headers: Mapping[str, str]) -> tuple[int, bytes]:
        """For a token endpoint. No redirect is followed, since the form holds a secret."""
        target = agent_url(url, self.options.allow_http)
        headers = {**headers, "Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        tls = self._auth.tls(own_origin=origin(target) in self._queries) if self._auth else None
        policy, retries, encoded = self.options.retry, 0, urlencode(form).encode()
        while True:
            try:
                response = await self.transport.exchange("POST", target, headers, encoded, tls, self.options.patience)
                body = await self.error_body(response)
            except BadReply as error:
                raise Refused(error.message) from None
            asked = retry.retry_after(response.headers.get("Retry-After"))
            busy = response.status == 429 or (response.status == 503 and asked > 0)
            if not busy or retries >= policy.count or asked > retry.LONGEST_RETRY_AFTER:
                return response.status, body
            await asyncio.sleep(max(asked, retry.delay(policy, retries)))
            retries += 1

    def refusal(self, response: Response) -> Error | None:
        """The error for a status that comes from in front of the agent, and says nothing about A2A."""
        where, status = shown(response.url), response.status
        reason = " ".join(self.hide(explanation(response.body)).split())[:_MAX_REASON]
        said = reason and f" It said: {reason}"
        if status in (401, 403):
            sent = any(self._secrets)
            advice = "Check its credentials." if sent else "It needs credentials, and none were given."
            if origin(response.url) not in self._queries and (sent or self._auth):
                advice = (
                    f"Credentials go only to {self.url.origin()}. If you trust this address, give it as the endpoint."
                )
            return Refused(f"{where} refused the call with {response.status_text}. {advice}{said}", unsent=True)
        if status == 429:
            return Refused(f"{where} is limiting the rate of calls ({response.status_text}).", unsent=True)
        if status in (502, 503, 504):
            return Unreachable(f"{where} is unavailable ({response.status_text}).", unsent=status == 503)
        return self.options.preset.refusal(response.url.path, status, said.strip())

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
            case (
                {"error": {"message": str(said)}}
                | {"message": str(said)}
                | {"Message": str(said)}
                | {"detail": str(said)}
            ):
                return said
    return ""


def _bare(url: URL) -> URL:
    return url.with_user(None).with_query(None)
