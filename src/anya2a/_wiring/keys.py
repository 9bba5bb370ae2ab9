"""The keys that sign cards and check them, from files of PEM, a JWK or a JWK set."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import rfc8785
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from jwt import PyJWK, PyJWTError, get_algorithm_by_name
from jwt.utils import base64url_encode
from msgspec.structs import replace

from anya2a._model.errors import UsageError
from anya2a._model.limits import MIB
from anya2a._wire.cards.signatures import Key

_PEM = re.compile(rb"-----BEGIN [A-Z ]*(PUBLIC|PRIVATE) KEY-----.*?-----END [A-Z ]+-----", re.DOTALL)
_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512", "secp256k1": "ES256K"}
_RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
_KINDS = "an EC key, an Ed25519 or Ed448 key, or an RSA key of 2048 bits or more, and not a certificate"


def trusted_keys(files: object, folder: Path) -> list[Key]:
    paths: Any = files if isinstance(files, list | tuple) else [files]
    # An empty list must not come to mean that every card is trusted.
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("trusted_keys takes the paths of one or more PEM or JWKS files.")
    return [key for path in paths for key in read_keys(folder / Path(path).expanduser())]


def signing_key(file: str, key_id: str | None, folder: Path) -> Key:
    path = folder / Path(file).expanduser()
    keys = [key for key in read_keys(path) if key.private]
    if len(keys) != 1:
        raise UsageError(f"server.signing needs a file with one private key, and {path} has {len(keys) or 'none'}.")
    return replace(keys[0], id=key_id or keys[0].id)


def read_keys(path: Path) -> list[Key]:
    try:
        with path.open("rb") as file:
            raw = file.read(MIB)
        keys = [key for key in (_from_pem(raw) if b"-----BEGIN" in raw else _from_json(raw)) if key.algorithms]
    except OSError as error:
        raise UsageError(f"Cannot read the key file {path}: {error.strerror}.") from None
    except TypeError:
        raise UsageError(f"The key in {path} has a password. Give one that has none.") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"{path} is not a key in PEM, and is not valid JSON: {error}.") from None
    except (ValueError, RecursionError, UnsupportedAlgorithm):
        raise UsageError(f"{path} is not a key in PEM, a JWK or a JWK set, or it is damaged.") from None
    if not keys:
        raise UsageError(f"{path} has no key for signatures, or only damaged ones. It needs {_KINDS}.")
    return keys


def _from_pem(raw: bytes) -> Iterator[Key]:
    for block in _PEM.finditer(raw):
        if block[1] == b"PUBLIC":
            yield _key(serialization.load_pem_public_key(block[0]))
        else:
            yield _key(serialization.load_pem_private_key(block[0], None))


def _from_json(raw: bytes) -> Iterator[Key]:
    document = json.loads(raw)
    entries = document.get("keys", [document]) if isinstance(document, dict) else document
    for entry in entries if isinstance(entries, list) else ():
        # RFC 7517 has a set's reader pass over the keys that it cannot use.
        with suppress(PyJWTError, ValueError, TypeError, KeyError):
            if isinstance(entry, dict) and entry.get("use", "sig") == "sig":
                key = _key(PyJWK(entry).key)
                allowed = [each for each in key.algorithms if entry.get("alg", each) == each]
                yield replace(key, id=str(entry.get("kid") or key.id), algorithms=allowed)


def _key(loaded: Any) -> Key:
    """A key of a kind that cannot sign a card has no algorithms. Its id is its thumbprint, by RFC 7638."""
    public, private = (loaded.public_key(), loaded) if hasattr(loaded, "public_key") else (loaded, None)
    if isinstance(public, ec.EllipticCurvePublicKey) and public.curve.name in _CURVES:
        algorithms: tuple[str, ...] = (_CURVES[public.curve.name],)
    elif isinstance(public, ed25519.Ed25519PublicKey | ed448.Ed448PublicKey):
        algorithms = ("EdDSA",)
    elif isinstance(public, rsa.RSAPublicKey) and public.key_size >= 2048:
        algorithms = _RSA
    else:
        return Key("", (), public)
    jwk = get_algorithm_by_name(algorithms[0]).to_jwk(public, as_dict=True)
    digest = hashlib.sha256(rfc8785.dumps({name: value for name, value in jwk.items() if name != "key_ops"})).digest()
    return Key(base64url_encode(digest).decode(), algorithms, public, private)
