"""What one TLS connection trusts, and what it shows."""

import os
import ssl
from pathlib import Path

from anya2a._model.errors import UsageError

File = str | os.PathLike[str]


class Trust:
    def __init__(
        self, ca: File | None = None, cert: File | None = None, key: File | None = None, password: str | None = None
    ) -> None:
        """The system's authorities stay beside `ca`, since an agent's token endpoint is often public."""
        self.context = ssl.create_default_context()
        try:
            if ca:
                self.context.load_verify_locations(ca)
            self._ca = Path(ca).read_bytes() if ca else b""
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(f"Cannot load the CA {ca}: {why}.") from None
        try:
            if cert:
                # With no password at all, OpenSSL would prompt on the terminal.
                self.context.load_cert_chain(cert, key, password or "")
            self._own = (Path(cert).read_bytes(), Path(key or cert).read_bytes(), password) if cert else None
        except OSError as error:
            mismatch = "it is not PEM, or its key or password does not match"
            why = mismatch if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(f"Cannot load the client certificate {cert}: {why}.") from None

    def as_pem(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """The authorities, our key and our certificate, for gRPC, which cannot use a context."""
        from cryptography.hazmat.primitives import serialization as pem

        roots = "".join(map(ssl.DER_cert_to_PEM_cert, self.context.get_ca_certs(binary_form=True))).encode() + self._ca
        if self._own is None:
            return roots or None, None, None
        cert, key, password = self._own
        loaded = pem.load_pem_private_key(key, password.encode() if password and b"ENCRYPTED" in key else None)
        return roots or None, loaded.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()), cert
