"""Credentials that are a header or a query parameter."""

import re
from collections.abc import Mapping

from anya2a._client.auth.base import Auth, Outgoing
from anya2a._client.auth.sources import Source, Value, Variable
from anya2a._model.card import Card
from anya2a._model.errors import UsageError

_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_VALUE = re.compile(r"[^\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]*")


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise UsageError("A header's name may hold only letters, digits and marks such as '-'.", unsent=True)
    return name


def _checked_value(name: str, value: object) -> str:
    if not isinstance(value, str) or not _VALUE.fullmatch(value.strip()):
        raise UsageError(f"The value of the header {name} must be one line of text.", unsent=True)
    return value.strip()


class Header(Auth):
    def __init__(self, name: str, source: Source, scheme: str = "") -> None:
        self._name = checked_name(name)
        self._source = source
        self._prefix = f"{checked_name(scheme)} " if scheme else ""
        self.label = f"{name.lower()}: {self._prefix}{source.label}"

    async def sign(self, request: Outgoing) -> None:
        if secret := await self._source.get(request):
            # People paste a token with its scheme as often as without.
            if self._prefix and secret[: len(self._prefix)].lower() == self._prefix.lower():
                secret = secret[len(self._prefix) :].strip()
            request.set_header(self._name, _checked_value(self._name, secret), self._prefix)

    def forget(self, refused: Outgoing) -> None:
        self._source.forget(refused)


def static_headers(values: Mapping[str, str], from_env: Mapping[str, str]) -> list[Auth]:
    return [
        *(Header(name, Value(_checked_value(name, value))) for name, value in values.items()),
        *(Header(name, Variable(variable, warns=False)) for name, variable in from_env.items()),
    ]


class ApiKey(Auth):
    """A key in the place given, or else the place that the agent's card asks for."""

    def __init__(self, source: Source, header: str | None, query: str | None) -> None:
        if header and query:
            raise UsageError("An API key goes in a header or in the query, not both.")
        self._source = source
        self._place = ("header", checked_name(header)) if header else ("query", query) if query else None
        self.label = f"api key {source.label}"

    async def sign(self, request: Outgoing) -> None:
        if not (key := await self._source.get(request)):
            return
        location, name = self._place or _asked_for(request.card)
        if location == "query":
            request.url = request.url.update_query({name: key})
            request.secrets.append(key)
        elif location == "cookie":
            request.set_header("Cookie", _checked_value(name, key), f"{name}=")
        else:
            request.set_header(name, _checked_value(name, key))

    def forget(self, refused: Outgoing) -> None:
        self._source.forget(refused)


def _asked_for(card: Card | None) -> tuple[str, str]:
    for scheme in (card.security_schemes or {}).values() if card else ():
        name = scheme.fields.get("name")
        if scheme.kind == "apiKey" and isinstance(name, str) and _NAME.fullmatch(name):
            return str(scheme.fields.get("in", "header")).lower(), name
    return "header", "X-API-Key"
