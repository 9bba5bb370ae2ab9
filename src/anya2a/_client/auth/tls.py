"""A private certificate authority, and a client certificate."""

import os
import ssl

from anya2a._client.auth.base import Auth
from anya2a._model.errors import UsageError

File = str | os.PathLike[str]


class Tls(Auth):
    def __init__(self, ca: File | None, cert: File | None, key: File | None, password: str | None) -> None:
        if not (ca or cert) or (key and not cert):
            raise UsageError("TLS takes a CA, a client certificate, or both. A key needs its certificate.")
        self.label = "client certificate" if cert else "private CA"
        self._own = _trusting(ca)
        self._others = _trusting(ca) if cert else self._own  # Which are not shown our certificate.
        try:
            if cert:
                # With no password at all, OpenSSL would prompt on the terminal.
                self._own.load_cert_chain(cert, key, password or "")
        except OSError as error:
            why = (
                "it is not PEM, or its key or password does not match"
                if isinstance(error, ssl.SSLError)
                else error.strerror
            )
            raise UsageError(f"Cannot load the client certificate {cert}: {why}.") from None

    def tls(self, *, own_origin: bool) -> ssl.SSLContext:
        return self._own if own_origin else self._others


def _trusting(ca: File | None) -> ssl.SSLContext:
    """The system's authorities and this one, since an agent's token endpoint is often public."""
    context = ssl.create_default_context()
    try:
        if ca:
            context.load_verify_locations(ca)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot load the CA {ca}: {why}.") from None
    return context
