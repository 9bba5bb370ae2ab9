"""Gateways with a config, and the keys and tokens of their accounts."""

import time

import jwt

from tests.support.caller import bearer, fetch
from tests.support.configs import configure
from tests.support.processes import Gateway, run_cli

SECRET = "a secret that is only for these tests, and long enough"
AUTH = {"apiKeys": True, "jwt": {"secretEnvVar": "JWT_SECRET", "audience": "authenticated"}}


def configured(home, providers, models=None, env=None, **server):
    return Gateway(configure(home, *providers, models=models, **server), env={"JWT_SECRET": SECRET, **(env or {})})


def office(gateway, *arguments):
    """Run a command on the gateway's config and database."""
    return run_cli(gateway.cwd, *arguments, "--db", gateway.db)


def new_key(gateway, owner, *flags):
    return office(gateway, "keys", "create", owner, *flags).stdout.strip()


def signed_in(home, owner):
    """Headers with a new key, for a gateway that is yet to start in `home`."""
    return bearer(run_cli(home, "keys", "create", owner, "--db", home / "gateway.db").stdout.strip())


def token_of(owner, key=SECRET, algorithm="HS256", kid=None, **claims):
    """A Supabase user's token. A claim that is None is left out."""
    claims = {"sub": owner, "aud": "authenticated", "role": "authenticated", "exp": time.time() + 3600, **claims}
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, {"kid": kid} if kid else None)


def rpc(url, method, params, token=None):
    return fetch(url, "POST", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, bearer(token))
