"""Google access tokens, by google-auth."""

import asyncio
import json
import os
import time
from collections.abc import Mapping, Sequence
from datetime import UTC
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from yarl import URL

from anya2a._client.auth.base import Outgoing
from anya2a._client.auth.proxies import proxy_for
from anya2a._client.auth.sources import UNSTATED_LIFE, Expiring
from anya2a._model.errors import Refused, Unreachable, UsageError

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
_TOKEN_SECONDS = 6  # As for connecting to an agent. google-auth would wait two minutes.
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"


class GoogleToken(Expiring):
    label = "google"

    def __init__(self, credentials: Any, scopes: Sequence[str]) -> None:
        if not all(map(find_spec, ("google", "google.auth", "requests"))):
            raise UsageError("Google credentials need an extra: pip install 'anya2a[google]'")
        super().__init__()
        self._credentials = credentials
        self._scopes = scopes.split() if isinstance(scopes, str) else list(scopes)

    async def fetch(self, request: Outgoing) -> tuple[str, float]:
        return await asyncio.to_thread(self._refresh, request.variables)

    def _refresh(self, variables: Mapping[str, str]) -> tuple[str, float]:
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        def send(url: str, *args: Any, **keywords: Any) -> Any:
            proxies = dict.fromkeys(("http", "https"), proxy_for(URL(url), variables))
            return Request()(url, *args, **{"timeout": _TOKEN_SECONDS, "proxies": proxies, **keywords})

        try:
            credentials = self._credentials = self._load(variables.get(_KEY_FILE))
            credentials.refresh(send)
        except TransportError:
            raise Unreachable("Cannot reach Google's token endpoint.") from None
        except GoogleAuthError as error:
            raise Refused(f"Cannot get a Google token: {error.args[0] if error.args else ''}") from None
        expiry = credentials.expiry  # In UTC, with no zone.
        return credentials.token, expiry.replace(tzinfo=UTC).timestamp() - time.time() if expiry else UNSTATED_LIFE

    def _load(self, key_file: str | None) -> Any:
        import google.auth.credentials
        from google.oauth2 import credentials, service_account

        auth: Any = google.auth
        if self._credentials is None and key_file != os.environ.get(_KEY_FILE):  # It is named in a `.env`.
            return auth.load_credentials_from_file(key_file, self._scopes)[0]
        if self._credentials is None:
            return auth.default(self._scopes)[0]
        if not isinstance(self._credentials, str | os.PathLike):
            return auth.credentials.with_scopes_if_required(self._credentials, self._scopes)
        # By its type, since google-auth's loader for any type also asks the network for a project.
        loaders: dict[str, Any] = {
            "service_account": service_account.Credentials.from_service_account_info,
            "authorized_user": credentials.Credentials.from_authorized_user_info,
        }
        try:
            info = json.loads(Path(self._credentials).read_bytes())
            if info.get("type") not in loaders:
                raise Refused(f"This sort of Google credentials file is read only through {_KEY_FILE}.")
            return loaders[info["type"]](info, scopes=self._scopes)
        except OSError as error:
            raise Refused(f"Cannot read the Google credentials {self._credentials}: {error.strerror}.") from None
        except (ValueError, TypeError, AttributeError):
            raise Refused(f"{self._credentials} is not a Google credentials file.") from None
