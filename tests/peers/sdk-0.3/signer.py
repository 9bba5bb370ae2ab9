"""The card signer and verifier of a2a-sdk 0.3."""

from a2a.types import AgentCard
from a2a.utils.signing import create_agent_card_signer, create_signature_verifier
from commands import obey


async def call(op, url, params):
    card, key, algorithm = AgentCard.model_validate(params["card"]), params["key"], params["alg"]
    if op == "sign":
        signed = create_agent_card_signer(key, {"kid": "theirs", "alg": algorithm, "typ": "JOSE"})(card)
        yield signed.model_dump(mode="json", exclude_none=True)
    else:
        create_signature_verifier(lambda kid, jku: key, [algorithm])(card)
        yield card.name


obey(call)
