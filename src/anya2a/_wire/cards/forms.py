"""The bytes that a card's signature is made over. The specification and the official SDKs each have their own.

A form leaves out some of the card, and anyone may change what is left out. So a signed card is read from the
form's bytes, never from the document that they were made of.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import rfc8785

from anya2a._model import exact
from anya2a._wire.dialects.fields import Json

#: An object's fields, each with its own shape, or None to take it as it is. `*` stands for any key of a map.
#: A name that ends in `!` is required or has presence in the 1.0 proto, so it counts even when it is empty or false.
Shape = dict[str, "Shape | None"]


def _shape(names: str = "", **objects: Shape) -> Shape:
    return {**dict.fromkeys(names.split()), **objects}


_FLOW = _shape("authorizationUrl deviceAuthorizationUrl tokenUrl refreshUrl scopes! pkceRequired")
_FLOWS: Shape = dict.fromkeys(("authorizationCode", "clientCredentials", "implicit", "password", "deviceCode"), _FLOW)
_REQUIREMENT = _shape(schemes={"*": _shape("list")})
_SCHEME = _shape(
    apiKeySecurityScheme=_shape("description location! name!"),
    httpAuthSecurityScheme=_shape("description scheme! bearerFormat"),
    oauth2SecurityScheme=_shape("description oauth2MetadataUrl", flows=_FLOWS),
    openIdConnectSecurityScheme=_shape("description openIdConnectUrl!"),
    mtlsSecurityScheme=_shape("description"),
)
_CARD = "name! description! version! documentationUrl! iconUrl! defaultInputModes! defaultOutputModes!"
_SKILL = "id! name! description! tags! examples inputModes outputModes"
_V10 = _shape(
    _CARD,
    provider=_shape("url! organization!"),
    capabilities=_shape(
        "streaming! pushNotifications! extendedAgentCard!", extensions=_shape("uri description required params!")
    ),
    securitySchemes={"*": _SCHEME},
    securityRequirements=_REQUIREMENT,
) | {
    "supportedInterfaces!": _shape("url! protocolBinding! protocolVersion! tenant"),
    "skills!": _shape(_SKILL, securityRequirements=_REQUIREMENT),
}
_V03 = _shape(
    f"{_CARD} url preferredTransport protocolVersion security supportsAuthenticatedExtendedCard!",
    provider=_shape("url organization"),
    capabilities=_shape(
        "streaming! pushNotifications! stateTransitionHistory!", extensions=_shape("uri description required! params")
    ),
    securitySchemes={
        "*": _shape("description in name scheme bearerFormat oauth2MetadataUrl openIdConnectUrl", flows=_FLOWS)
    },
    additionalInterfaces=_shape("url transport"),
    skills=_shape(f"{_SKILL} security"),
)
_V03_DEFAULTS = {"preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
#: a2a-sdk 0.3 does not sign a scheme's type, but a field that it does sign tells it.
_V03_TYPES = {"name": "apiKey", "scheme": "http", "flows": "oauth2", "openIdConnectUrl": "openIdConnect"}
_EMPTIES: Json = {"description": "", "capabilities": {}, "skills": []}


def forms(card: Json) -> Iterator[tuple[bytes, Callable[[bytes], Json]]]:
    """Each form that covers the card's address, fullest first, and how to read the card back from it."""
    card = {key: value for key, value in card.items() if key != "signatures"}
    # Section 8.4.1 does not say whether fields that 1.0 lacks count, so there is a form for each reading.
    with suppress(ValueError):
        yield _canonical(_trimmed(card, _V10, unknown=True)), _read
    if "supportedInterfaces" in card:
        with suppress(ValueError):
            yield _canonical(_trimmed(card, _V10)), _read
            yield _canonical(_without_empties(_trimmed(card, _V10))), _read  # The 1.x SDKs.
    if "url" in card:  # a2a-sdk 0.3.
        stated = {key: value for key, value in card.items() if (key, value) not in _V03_DEFAULTS.items()}
        text = json.dumps(_without_empties(_trimmed(stated, _V03)), separators=(",", ":"), sort_keys=True)
        yield text.encode(), _read_v03


def _trimmed(value: Any, shape: Shape | None, *, unknown: bool = False) -> Any:
    """Without the fields that hold their default and, unless `unknown`, those that the shape lacks."""
    if shape is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_trimmed(item, shape, unknown=unknown) for item in value]
    out: Json = {}
    for key, item in value.items():
        name = next((name for name in ("*", f"{key}!", key) if name in shape), None)
        if name is None:
            out |= {key: item} if unknown else {}
            continue
        inner = shape[name]
        is_message = isinstance(item, dict) and inner is not None and "*" not in inner
        if item or is_message or (item is not None and name.endswith(("!", "*"))):
            out[key] = _trimmed(item, inner, unknown=unknown)
    return out


def _without_empties(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: kept for key, item in value.items() if (kept := _without_empties(item)) is not None} or None
    if isinstance(value, list):
        return [kept for item in value if (kept := _without_empties(item)) is not None] or None
    return None if value == "" else value


def _canonical(value: Any) -> bytes:
    """RFC 8785, to which every number is a double. Raises ValueError for one that is out of its range."""
    return rfc8785.dumps(json.loads(exact.dumps(value), parse_int=float))


def _read(payload: bytes) -> Json:
    return _EMPTIES | (exact.loads(payload) or {})


def _read_v03(payload: bytes) -> Json:
    card = _V03_DEFAULTS | _read(payload)
    schemes = card.get("securitySchemes")
    for scheme in schemes.values() if isinstance(schemes, dict) else ():
        if isinstance(scheme, dict):
            scheme["type"] = next((kind for field, kind in _V03_TYPES.items() if field in scheme), "mutualTLS")
    return card
