"""Gateways with a config, and the keys and tokens of their accounts."""

import json
import time

import jwt

from tests.support.caller import fetch
from tests.support.hubs import SCRIPTED
from tests.support.processes import Gateway, run_cli

SECRET = "a secret that is only for these tests, and long enough"
AUTH = {"apiKeys": True, "jwt": {"secretEnvVar": "JWT_SECRET", "audience": "authenticated"}}


def scripted(name="scripted", **keys):
    return {"type": "python", "name": name, "target": SCRIPTED, **keys}


def configured(home, providers, models=None, env=None, **server):
    (home / "agents.json").write_text(json.dumps({"providers": providers, "models": models, "server": server}))
    return Gateway(home, env={"JWT_SECRET": SECRET, **(env or {})})


def office(gateway, *arguments):
    """Run a command on the gateway's config and database."""
    return run_cli(gateway.cwd, *arguments, "--db", gateway.db)


def new_key(gateway, owner, *flags):
    return office(gateway, "keys", "create", owner, *flags).stdout.strip()


def token_of(owner, key=SECRET, algorithm="HS256", kid=None, **claims):
    """A Supabase user's token. A claim that is None is left out."""
    claims = {"sub": owner, "aud": "authenticated", "role": "authenticated", "exp": time.time() + 3600, **claims}
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid} if kid else None)


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def rpc(url, method, params, token=None):
    return fetch(url, "POST", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, bearer(token))
