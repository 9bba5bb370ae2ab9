"""Sign a card, and check a signed one. Each signature is a JWS whose payload, one of the card's forms, is left out."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from jwt import PyJWTError, api_jws
from jwt.utils import base64url_encode
from msgspec import Struct

from anya2a._wire.cards.forms import forms
from anya2a._wire.dialects.fields import Json

#: Each is tried with every form and key, so a card must not be able to ask for many.
_MOST_SIGNATURES = 16


class Key(Struct, frozen=True):
    id: str
    #: The first is the one that it signs with. A signature's own header never widens these.
    algorithms: Sequence[str]
    #: As the `cryptography` package has them.
    public: Any
    private: Any = None


def sign(card: Json, key: Key) -> list[Json]:
    """A signature for each form that differs. Verifiers accept a card if any one of them holds."""
    headers = {"kid": key.id, "typ": "JOSE"}
    payloads = dict.fromkeys(payload for payload, _ in forms(card))
    tokens = [api_jws.encode(payload, key.private, key.algorithms[0], headers).split(".") for payload in payloads]
    return [{"protected": protected, "signature": signature} for protected, _, signature in tokens]


def signed_part(card: Json, keys: Sequence[Key]) -> Json | None:
    """As much of the card as one of the keys has signed, or None. No key is taken from the card, or from its `jku`."""
    stated = card.get("signatures")
    signatures = [each for each in stated[:_MOST_SIGNATURES] if type(each) is dict] if type(stated) is list else []
    for payload, read in forms(card):
        encoded = base64url_encode(payload).decode()
        for each, key in product(signatures, keys):
            with suppress(PyJWTError, ValueError, RecursionError):
                api_jws.decode(f"{each.get('protected')}.{encoded}.{each.get('signature')}", key.public, key.algorithms)
                return read(payload)
    return None
