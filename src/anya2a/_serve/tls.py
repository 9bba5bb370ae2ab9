"""The certificate of `server.tls`, read and checked for the HTTP port and the gRPC port."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from anya2a._config.files import Config
from anya2a._model.errors import UsageError


@dataclass(frozen=True)
class Certificate:
    context: ssl.SSLContext
    #: The two files' PEM, which is what gRPC takes.
    chain: bytes
    key: bytes = field(repr=False)


def tls_files(config: Config) -> list[Path]:
    """The certificate's and the key's, or none."""
    tls = config.document.server.tls
    return [config.folder / Path(each).expanduser() for each in (tls.cert, tls.key)] if tls else []


def load_certificate(config: Config) -> Certificate | None:
    if not (files := tls_files(config)):
        return None
    cert, key = files

    def no_password() -> NoReturn:  # OpenSSL would ask for one on the terminal.
        raise UsageError(f"server.tls.key: {key} is encrypted. Give a key that needs no password.")

    chain, secret = _read("cert", cert, "CERTIFICATE"), _read("key", key, "PRIVATE KEY")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, no_password)
    except OSError as error:
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise UsageError(f"server.tls: {key} is not the key of the first certificate in {cert}.") from None
        why = reason.lower().replace("_", " ") if reason else "one of them is damaged"
        raise UsageError(f"server.tls: {cert} and {key} cannot be used: {why}.") from None
    return Certificate(context, chain, secret)


def _read(name: str, path: Path, label: str) -> bytes:
    try:
        pem = path.read_bytes()
    except OSError as error:
        raise UsageError(f"server.tls.{name}: cannot read {path}: {error.strerror}.") from None
    if f"{label}-----".encode() not in pem:
        raise UsageError(f"server.tls.{name}: {path} holds no {label.lower()} in PEM.")
    return pem
