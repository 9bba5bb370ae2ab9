"""AWS Signature Version 4, by botocore."""

import asyncio
import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any
from urllib.parse import quote, urlencode

from yarl import URL

from anya2a._client.auth.base import Auth, Outgoing
from anya2a._model.errors import Refused, UsageError

_REGION = re.compile(r"\.([a-z]{2,4}(?:-[a-z]+)+-[0-9]+)\.")
_SETTINGS = {
    "config_file": "AWS_CONFIG_FILE",
    "credentials_file": "AWS_SHARED_CREDENTIALS_FILE",
    "region": "AWS_DEFAULT_REGION",
}


class SigV4(Auth):
    goes_last = True
    refused_with = (401, 403)  # AWS answers 403 to keys that are wrong or have expired.

    def __init__(self, region: str | None, service: str, profile: str | None, credentials: Any) -> None:
        if find_spec("botocore") is None:
            raise UsageError("SigV4 needs an extra: pip install 'anya2a[aws]'")
        if isinstance(credentials, tuple) and not (2 <= len(credentials) <= 3 and all(credentials[:2])):
            raise UsageError("AWS keys are an access key id, a secret access key, and optionally a session token.")
        self._region = region
        self._service = service
        self._profile = profile
        self._given = credentials
        self._found: Any = None
        self.label = f"sigv4 {profile or ''}".strip()

    async def sign(self, request: Outgoing) -> None:
        found = self._found
        is_fresh = found is not None and not (hasattr(found, "refresh_needed") and found.refresh_needed())
        keys = found.get_frozen_credentials() if is_fresh else await asyncio.to_thread(self._load, request.variables)
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        url = request.url
        region = self._region or next(iter(_REGION.findall(url.host or "")), None)
        if region is None:
            raise UsageError(f"Give SigV4 a region, since {url.host} does not name one.", unsent=True)
        if url.query:  # botocore signs the query as it is written, and AWS checks it fully escaped.
            query = urlencode(list(url.query.items()), quote_via=quote)
            url = request.url = URL(f"{url.with_query(None)}?{query}", encoded=True)
        signed = AWSRequest(request.method, str(url), request.headers, request.body or b"")
        SigV4Auth(keys, self._service, region).add_auth(signed)
        request.headers = dict(signed.headers.items())
        request.secrets += filter(None, (keys.secret_key, keys.token))

    def forget(self, refused: Outgoing) -> None:
        self._found = None

    def _load(self, variables: Mapping[str, str]) -> Any:
        """It may read files, run a program or call STS."""
        from botocore.credentials import Credentials
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            given = Credentials(*self._given) if isinstance(self._given, tuple) else self._given
            self._found = self._found or given or _find(self._profile, variables)
            if self._found is None:
                raise Refused(
                    "There are no AWS credentials. Set AWS_PROFILE, or sign in with the AWS CLI.", unsent=True
                )
            return self._found.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:  # The last is for keys past their stated time.
            raise Refused(f"Cannot get AWS credentials: {error}", unsent=True) from None


def _find(profile: str | None, variables: Mapping[str, str]) -> Any:
    """As the AWS CLI does. By itself, botocore would see only the variables of the process."""
    from botocore.credentials import EnvProvider
    from botocore.session import Session

    if not profile and (keys := EnvProvider(variables).load()):
        return keys
    session = Session(profile=profile or variables.get("AWS_DEFAULT_PROFILE") or variables.get("AWS_PROFILE") or None)
    for setting, name in _SETTINGS.items():
        if variables.get(name):
            session.set_config_variable(setting, variables[name])
    return session.get_credentials()
