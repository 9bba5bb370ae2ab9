"""The card signer and verifier of a2a-sdk 1.x."""

from a2a.client.card_resolver import parse_agent_card
from a2a.utils.signing import create_agent_card_signer, create_signature_verifier
from commands import obey
from google.protobuf.json_format import MessageToDict


async def call(op, url, params):
    card, key, algorithm = parse_agent_card(params["card"]), params["key"], params["alg"]
    if op == "sign":
        yield MessageToDict(create_agent_card_signer(key, {"kid": "theirs", "alg": algorithm, "typ": "JOSE"})(card))
    else:
        create_signature_verifier(lambda kid, jku: key, [algorithm])(card)
        yield card.name


obey(call)
