"""One gateway for each file here."""

import pytest

from tests.support.accounts import configured
from tests.support.configs import scripted
from tests.support.hubs import ECHO
from tests.support.processes import ROOT

ASKERS = ROOT / "tests/agents/askers.py"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    askers = [scripted(name, target=f"{ASKERS}:{name}") for name in ("twice", "picky", "boss", "wide", "relay")]
    models = {"m": {"baseUrl": "http://127.0.0.1:9/v1", "name": "m"}}
    providers = [scripted(), scripted("echo", target=ECHO), *askers]
    proxy = {"allowedHosts": ["agents.test"], "trustedProxies": ["127.0.0.1"]}
    with configured(tmp_path_factory.mktemp("console"), providers, models, **proxy) as gateway:
        yield gateway
