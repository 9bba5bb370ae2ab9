"""A private certificate authority, and a client certificate."""

from anya2a._client.auth.base import Auth
from anya2a._client.auth.trust import File, Trust
from anya2a._model.errors import UsageError


class Tls(Auth):
    def __init__(self, ca: File | None, cert: File | None, key: File | None, password: str | None) -> None:
        if not (ca or cert) or (key and not cert):
            raise UsageError("TLS takes a CA, a client certificate, or both. A key needs its certificate.")
        self.label = "client certificate" if cert else "private CA"
        self._own = Trust(ca, cert, key, password)
        self._others = Trust(ca) if cert else self._own  # Which are not shown our certificate.

    def tls(self, *, own_origin: bool) -> Trust:
        return self._own if own_origin else self._others
