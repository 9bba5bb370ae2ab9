"""Read an agent card of any generation. A flaw is noted and read around, and never voids the card."""

import re
from typing import Any

from anya2a._model import exact
from anya2a._model.card import Card, Extension, Flaw, Interface, Requirements, SecurityScheme, Skill
from anya2a._model.errors import BadReply
from anya2a._wire.bindings.binding import major_minor
from anya2a._wire.cards.writer import SCHEME_WRAPPERS
from anya2a._wire.dialects.fields import Json, camel

_BINDINGS = {"JSONRPC": "JSONRPC", "JSONRPC20": "JSONRPC", "HTTPJSON": "HTTP+JSON", "REST": "HTTP+JSON", "GRPC": "GRPC"}
_FULL_URL = re.compile(r"https?://[^\s{}<>]+", re.IGNORECASE)
_EXPECTED = ("description", "version", "skills", "defaultInputModes", "defaultOutputModes")
_SINCE_02 = ("securitySchemes", "security", "preferredTransport", "supportsAuthenticatedExtendedCard")
#: The protocol's keys of more than one word. A card may spell keys of its own as it likes.
_COMPOUND = re.compile(
    "(default)?(in|out)putModes|(supported|additional)Interfaces|protocol(Version|Binding)|preferredTransport"
    "|pushNotifications|stateTransitionHistory|extendedAgentCard|supportsAuthenticatedExtendedCard|bearerFormat"
    "|security(Schemes|Requirements)|(documentation|icon|openIdConnect|oauth2Metadata)Url|.+SecurityScheme",
    re.IGNORECASE,
)


def read_card(raw: bytes) -> Card:
    try:
        document = exact.loads(raw)
    except ValueError as error:
        what = "a web page" if raw.lstrip().startswith(b"<") else f"not UTF-8 JSON ({error})"
        raise BadReply(f"This is not an A2A agent card: it is {what}.") from error
    return _CardReader().read(document)


def _text(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _items(value: Any) -> list[Any]:
    return value if type(value) is list else []


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if type(value) is str else tuple(item for item in _items(value) if type(item) is str)


def _binding(name: Any) -> str:
    text = _text(name) or "JSONRPC"
    return _BINDINGS.get(re.sub(r"[^A-Z0-9]", "", text.upper()), text)


class _CardReader:
    def __init__(self) -> None:
        self._flaws: dict[Flaw, None] = {}

    def read(self, document: Any) -> Card:
        card = self._object(document)
        capabilities = self._object(card.get("capabilities"))
        name = _text(card.get("name"))
        has_endpoint = "url" in card or "supportedInterfaces" in card
        signs = (has_endpoint, type(card.get("capabilities")) is dict, bool(card.get("skills")))
        if sum(signs) < (1 if name else 2):
            raise BadReply(
                "This is not an A2A agent card: it does not describe an agent's url, capabilities or skills."
            )
        if not name:
            self._flaw("It has no name.", "Give it one.")
        if type(card.get("capabilities")) is not dict:
            self._flaw("It has no capabilities object, so streaming is taken to be off.", "Add capabilities.")
        if missing := [key for key in _EXPECTED if key not in card]:
            self._flaw(f"It lacks {', '.join(missing)}.", "Add them. Strict clients refuse the card.", minor=True)
        provider, extensions = self._object(card.get("provider")), self._objects(capabilities.get("extensions"))
        extended = self._flag(capabilities, "extendedAgentCard") or self._flag(
            card, "supportsAuthenticatedExtendedCard"
        )
        return Card(
            name=name or "agent",
            description=_text(card.get("description")),
            version=_text(card.get("version")),
            skills=tuple(self._skill(skill, number) for number, skill in enumerate(_items(card.get("skills")), 1)),
            input_modes=_texts(card.get("defaultInputModes")) or ("text/plain",),
            output_modes=_texts(card.get("defaultOutputModes")) or ("text/plain",),
            interfaces=self._check(self._interfaces(card)),
            streaming=self._flag(capabilities, "streaming"),
            push_notifications=self._flag(capabilities, "pushNotifications"),
            extended_card=extended,
            extensions=tuple(self._extension(entry) for entry in extensions if _text(entry.get("uri"))),
            security_schemes=self._schemes(card.get("securitySchemes")),
            security=_requirements(card.get("securityRequirements") or card.get("security")),
            organization=_text(provider.get("organization")) or None,
            organization_url=_text(provider.get("url")) or None,
            documentation_url=_text(card.get("documentationUrl")) or None,
            icon_url=_text(card.get("iconUrl")) or None,
            flaws=tuple(self._flaws),
        )

    def _flaw(self, problem: str, fix: str, *, minor: bool = False) -> None:
        self._flaws[Flaw(problem, fix, minor)] = None

    def _check(self, interfaces: tuple[Interface, ...]) -> tuple[Interface, ...]:
        for each in interfaces:
            if each.binding not in _BINDINGS.values():
                self._flaw(f"It names the transport {each.binding!r}.", "Use JSONRPC, HTTP+JSON or GRPC.", minor=True)
            elif each.binding != "GRPC" and not _FULL_URL.fullmatch(each.url):
                self._flaw(
                    f"Its address {each.url!r} is not a full URL.", "Publish the one that callers use.", minor=True
                )
            if each.version is None:
                self._flaw("It does not show which A2A version it speaks.", "State protocolVersion.", minor=True)
        return interfaces

    def _object(self, value: Any) -> Json:
        if type(value) is not dict:
            return {}
        fields = {camel(key): item for key, item in value.items() if item is not None}
        if any(camel(key) != key and camel(key) not in value and _COMPOUND.fullmatch(camel(key)) for key in value):
            self._flaw("It spells keys in snake_case.", "Write them in camelCase. With pydantic, dump by alias.")
        return fields

    def _flag(self, fields: Json, key: str) -> bool:
        value = fields.get(key, False)
        if type(value) is not bool:
            self._flaw(f"Its {key} is not a boolean.", "Write true or false, without quotes.")
        return _text(value).lower() in ("true", "1")

    def _skill(self, value: Any, number: int) -> Skill:
        skill = {"name": value} if type(value) is str else self._object(value)
        name = _text(skill.get("name"))
        identifier = _text(skill.get("id"))
        if not identifier:
            self._flaw("A skill has no id, so its name stands in.", "Give each skill an id.")
        identifier = identifier or name or f"skill-{number}"
        return Skill(
            id=identifier,
            name=name or identifier,
            description=_text(skill.get("description")),
            tags=_texts(skill.get("tags")),
            examples=_texts(skill.get("examples")),
            input_modes=_texts(skill.get("inputModes")),
            output_modes=_texts(skill.get("outputModes")),
        )

    def _objects(self, value: Any) -> list[Json]:
        return [fields for entry in _items(value) if (fields := self._object(entry))]

    def _extension(self, entry: Json) -> Extension:
        params = entry["params"] if type(entry.get("params")) is dict else None
        return Extension(_text(entry["uri"]), _text(entry.get("description")), self._flag(entry, "required"), params)

    def _interfaces(self, card: Json) -> tuple[Interface, ...]:
        declared = major_minor(_text(card.get("protocolVersion")))
        if entries := self._objects(card.get("supportedInterfaces")):
            return tuple(_interface(entry, declared or "1.0") for entry in entries)
        version = declared
        if declared and not declared.startswith("0."):
            problem = f"It declares version {declared} but has no supportedInterfaces."
            self._flaw(problem, "List its interfaces, or declare the 0.3 that its shape has.")
            version = None
        elif not declared and any(key in card for key in _SINCE_02):
            version = "0.2"
        elif not declared and "authentication" in card:
            version = "0.1"
        entries = [{"url": card.get("url"), "transport": card.get("preferredTransport")}]
        entries += self._objects(card.get("additionalInterfaces"))
        return tuple(dict.fromkeys(_interface(entry, version) for entry in entries))

    def _schemes(self, value: Any) -> dict[str, SecurityScheme] | None:
        schemes = {}
        for name, entry in value.items() if type(value) is dict else ():
            fields = self._object(entry)
            kind = _text(fields.pop("type", "")).lower()
            for known, wrapper in SCHEME_WRAPPERS.items():
                if wrapper in fields or kind == known.lower():
                    fields |= self._object(fields.pop(wrapper, None))
                    if location := fields.pop("location", None) or fields.pop("in_", None):
                        fields["in"] = location
                    schemes[name] = SecurityScheme(known, fields)
                    break
            else:
                problem = f"The security scheme {name!r} is of no known type, and is left out."
                self._flaw(problem, f"Give it one of these types: {', '.join(SCHEME_WRAPPERS)}.")
        return schemes or None


def _interface(entry: Json, version: str | None) -> Interface:
    return Interface(
        _text(entry.get("url")),
        _binding(entry.get("protocolBinding") or entry.get("transport")),
        major_minor(_text(entry.get("protocolVersion"))) or version,
        _text(entry.get("tenant")) or None,
    )


def _requirements(value: Any) -> Requirements:
    entries = [entry for entry in _items(value) if type(entry) is dict]
    return tuple(
        {
            name: _texts(scopes.get("list") if type(scopes) is dict else scopes)
            for name, scopes in (entry["schemes"] if type(entry.get("schemes")) is dict else entry).items()
        }
        for entry in entries
    )
