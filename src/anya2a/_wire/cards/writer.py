"""Write an agent card for one version, or one that clients of every version read."""

from typing import Literal

from anya2a._model.card import Card, Interface, SecurityScheme, Skill
from anya2a._wire.dialects.fields import Json, present

#: Newest first.
WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")
#: With a card, a digest of the gateway's log. In the card it would be signed, and passed on by those who relay it.
LOG_HEADER = "Anya2a-Log"
#: Where 0.2 has the extended card, beside the endpoint.
OLD_EXTENDED_CARD = "/agent/authenticatedExtendedCard"

SCHEME_WRAPPERS: dict[Literal["apiKey", "http", "oauth2", "openIdConnect", "mutualTLS"], str] = {
    "apiKey": "apiKeySecurityScheme",
    "http": "httpAuthSecurityScheme",
    "oauth2": "oauth2SecurityScheme",
    "openIdConnect": "openIdConnectSecurityScheme",
    "mutualTLS": "mtlsSecurityScheme",
}
_SCHEME_FIELDS = ("description", "name", "scheme", "bearerFormat", "flows", "oauth2MetadataUrl", "openIdConnectUrl")


def served_interfaces(rpc_url: str, rest_url: str, version: str | None) -> tuple[Interface, ...]:
    """The interfaces of a server that speaks `version`, or every version."""
    if version == "0.1":
        return (Interface(rpc_url, "JSONRPC", version),)
    return tuple(
        Interface(url, binding, each)
        for each in ((version,) if version else ("1.0", "0.3"))
        for url, binding in ((rpc_url, "JSONRPC"), (rest_url, "HTTP+JSON"))
    )


def write_card(card: Card, version: str | None) -> Json:
    """The card in `version` alone, or with None in the shapes of all versions at once."""
    out: Json = {
        "name": card.name,
        "description": card.description,
        "version": card.version,
        "capabilities": {"streaming": card.streaming, "pushNotifications": card.push_notifications},
        "defaultInputModes": card.input_modes,
        "defaultOutputModes": card.output_modes,
        "skills": [_skill(skill) for skill in card.skills],
        **present(documentationUrl=card.documentation_url),
    }
    if card.organization:
        out["provider"] = {"organization": card.organization, "url": card.organization_url or ""}
    if version == "0.1":
        return {
            **out,
            "url": card.interfaces[0].url,
            **present(authentication=card.security and {"schemes": ["Bearer"]}),
        }
    out |= present(iconUrl=card.icon_url)
    out["capabilities"] |= present(
        extensions=[
            {"uri": each.uri, **present(description=each.description, required=each.required, params=each.params)}
            for each in card.extensions
        ]
    )
    out |= present(securitySchemes={k: _scheme(s, version) for k, s in (card.security_schemes or {}).items()})
    if version != "0.3":
        out["supportedInterfaces"] = [
            {
                "url": each.url,
                "protocolBinding": each.binding,
                **present(protocolVersion=each.version, tenant=each.tenant),
            }
            for each in card.interfaces
        ]
        out["capabilities"] |= present(extendedAgentCard=card.extended_card)
        out |= present(
            securityRequirements=[
                {"schemes": {name: {"list": scopes} for name, scopes in entry.items()}} for entry in card.security
            ]
        )
    if version != "1.0":
        old = [each for each in card.interfaces if each.version == "0.3"]
        out |= {
            "protocolVersion": "0.3.0",
            "url": old[0].url,
            "preferredTransport": old[0].binding,
            "additionalInterfaces": [{"url": each.url, "transport": each.binding} for each in old],
            **present(supportsAuthenticatedExtendedCard=card.extended_card, security=card.security),
        }
    return out


def _skill(skill: Skill) -> Json:
    return {
        "id": skill.id,
        "name": skill.name,
        "description": skill.description,
        "tags": skill.tags,
        **present(examples=skill.examples, inputModes=skill.input_modes, outputModes=skill.output_modes),
    }


def _scheme(scheme: SecurityScheme, version: str | None) -> Json:
    # A shared card holds both shapes: given only the 1.0 one, a2a-sdk 0.3 reads any scheme as mutual TLS.
    fields = {key: scheme.fields[key] for key in _SCHEME_FIELDS if key in scheme.fields}
    location = scheme.fields.get("in")
    old = {"type": scheme.kind, **fields, **present(**{"in": location})}
    new = {SCHEME_WRAPPERS[scheme.kind]: {**fields, **present(location=location)}}
    return old if version == "0.3" else new if version == "1.0" else old | new
