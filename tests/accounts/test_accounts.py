"""API keys, JWTs, and which agents an account may use."""

import json
import re
import time

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

import anya2a
from tests.support.accounts import AUTH, SECRET, configured, new_key, office, rpc, token_of
from tests.support.caller import Caller, bearer, fetch
from tests.support.configs import configure, scripted
from tests.support.processes import eventually, run_cli
from tests.support.site import Site

CARD = ".well-known/agent-card.json"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    providers = [scripted("open"), scripted("mine", owner="ann"), scripted("shown", owner="ann", public=True)]
    with configured(tmp_path_factory.mktemp("accounts"), providers, auth=AUTH) as running:
        yield running
        assert "Traceback" not in running.output


def status(gateway, token):
    return fetch(f"{gateway.url}api/agents", headers=bearer(token)).status


def test_a_key_is_shown_once_and_works_until_it_is_revoked(gateway):
    made = office(gateway, "keys", "create", "cy")
    key = made.stdout.removesuffix("\n")
    assert (status(gateway, key), made.stderr) == (200, "")
    assert status(gateway, key[:-1] + ("0" if key[-1] != "0" else "1")) == 401
    stored = b"".join(path.read_bytes() for path in gateway.db.parent.glob("gateway.db*"))
    listed = office(gateway, "keys", "list", "--json").stdout
    assert key[-32:].encode() not in stored and key[-32:] not in listed + gateway.output
    [entry] = [each for each in json.loads(listed) if each["owner"] == "cy"]
    assert (entry["state"], entry["expires"]) == ("active", None)

    assert office(gateway, "keys", "revoke", entry["id"]).returncode == 0
    eventually(lambda: status(gateway, key) == 401)
    assert "revoked" in office(gateway, "keys", "list").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("create", " "), "owner's name"),
        (("create", "a", "--expires", "soon"), '"12h"'),
        (("create", "a", "--expires", "90"), "its unit"),
        (("revoke", "x"), "no such"),
    ],
)
def test_a_mistake_with_keys_is_explained(gateway, arguments, cause):
    done = office(gateway, "keys", *arguments)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr


def test_a_key_and_a_token_name_the_same_account(gateway):
    task = Caller(gateway.base("mine"), "1.0", new_key(gateway, "ann")).send("hello")
    assert Caller(gateway.base("mine"), "0.3-rest", token_of("ann")).get(task.id).text == "hello"


@pytest.mark.parametrize(
    "claims",
    [
        {"sub": None, "aud": None, "role": "anon", "iss": "supabase"},
        {"sub": None, "aud": None, "role": "service_role", "iss": "supabase"},
        {"role": "anon"},
        {"role": "service_role"},
        {"role": "admin"},
        {"is_anonymous": True},
        {"sub": ""},
        {"sub": "a\0b"},
        {"sub": "local"},
        {"sub": 7},
        {"exp": None},
        {"exp": 1},
        {"exp": "soon"},
        {"nbf": 2**40},
        {"aud": ["other"]},
    ],
    ids=str,
)
def test_a_signed_token_that_is_not_a_users_is_refused(gateway, claims):
    assert status(gateway, token_of("ann", aud=["x", "authenticated"])) == 200
    assert status(gateway, token_of("ann", **claims)) == 401


def test_the_operator_is_told_once_which_claim_of_a_signed_token_failed(tmp_path):
    auth = {"jwt": AUTH["jwt"] | {"issuer": "ours"}}
    with configured(tmp_path, [scripted()], auth=auth) as gateway:
        assert status(gateway, token_of("ann", SECRET[::-1], aud="theirs")) == 401
        assert "refused" not in gateway.output
        faults = [{"aud": "theirs"}, {"iss": "theirs"}, {"iss": None}, {"role": "theirs"}]
        tokens = [token_of(owner, **{"iss": "ours", **claims}) for claims in faults for owner in ("ann", "bo")]
        replies = [fetch(f"{gateway.url}api/agents", headers=bearer(token)) for token in (None, *tokens)]
    assert [(reply.status, reply.json) for reply in replies] == [(401, replies[0].json)] * 9
    assert re.findall(r"signed token was refused: ([^,.]*)", gateway.output) == [
        "its aud is not 'authenticated'",
        "its iss is not 'ours'",
        "it has no iss",
        "its role is not a user's",
    ]
    assert not [text for text in ("theirs", *tokens) if text in gateway.output]


def test_a_token_that_was_accepted_stops_at_its_expiry(gateway):
    token = token_of("ann", exp=time.time() + 4)
    assert status(gateway, token) == 200
    eventually(lambda: status(gateway, token) == 401, 20)


@pytest.mark.parametrize("header", ["", "Bearer", "Basic YTpi", "Bearer a.b.c", "Bearer é", "Bearer " + "x" * 20_000])
def test_a_broken_header_is_asked_for_a_token(gateway, header):
    response = fetch(f"{gateway.url}api/agents", headers={"Authorization": header})
    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_an_account_sees_its_own_agents_and_the_open_ones(gateway):
    def listed(owner):
        return [
            each["id"] for each in fetch(f"{gateway.url}api/agents", headers=bearer(token_of(owner))).json["agents"]
        ]

    assert listed("ann") == ["open/default", "mine/default", "shown/default"]
    assert listed("bo") == ["open/default"]


def test_only_a_public_agents_card_needs_no_token(gateway):
    assert [fetch(gateway.base(name) + CARD).status for name in ("open", "mine", "shown")] == [401, 401, 200]
    card = fetch(gateway.base("shown") + CARD, headers=bearer(token_of("bo"))).json
    assert card["security"] == [{"bearerAuth": []}]
    assert card["securitySchemes"]["bearerAuth"]["scheme"] == "bearer"
    assert fetch(gateway.base("shown") + "0.1/" + CARD).json["authentication"] == {"schemes": ["Bearer"]}
    statuses = [rpc(gateway.base("shown"), "GetExtendedAgentCard", {}, t).status for t in (None, token_of("bo"))]
    assert statuses == [401, 404]
    old = [fetch(f"{gateway.base('shown')}v1/card", headers=bearer(t)).status for t in (None, token_of("ann"))]
    assert old == [401, 200]
    assert rpc(gateway.base("shown"), "GetExtendedAgentCard", {}, token_of("ann")).json["result"]["name"] == "scripted"


def test_a_context_is_private_to_its_caller(gateway):
    ann, bo = (Caller(gateway.base("open"), "1.0", token_of(owner)) for owner in ("ann", "bo"))
    ann.send("a secret", context="same")
    assert bo.send("history", context="same").text == ""
    assert "a secret" in ann.send("history", context="same").text
    assert [bo.list(contextId="same")["totalSize"], ann.list(contextId="same")["totalSize"]] == [1, 2]


def test_our_client_signs_in(gateway):
    with anya2a.connect_sync(gateway.base("mine"), auth=anya2a.auth.bearer(token_of("ann"))) as agent:
        assert agent.ask("hello").text == "hello"
    with anya2a.connect_sync(gateway.base("mine")) as agent, pytest.raises(anya2a.Refused):
        agent.ask("hello")


@pytest.mark.parametrize("discovery", [True, False], ids=["oidc", "supabase"])
def test_an_issuers_keys_are_found_and_may_rotate(tmp_path, discovery):
    old, new = ec.generate_private_key(ec.SECP256R1()), rsa.generate_private_key(65537, 2048)
    published = [jwt.algorithms.ECAlgorithm.to_jwk(old.public_key(), True) | {"kid": "old"}]

    async def serve(request):
        if request.path == "/.well-known/openid-configuration":
            return {"jwks_uri": f"{issuer.url}keys"} if discovery else 404
        assert request.path == ("/keys" if discovery else "/.well-known/jwks.json")
        return {"keys": published}

    def token(key, algorithm, kid, **claims):
        return token_of("ann", key, algorithm, kid, **{"iss": issuer.url, **claims})

    with Site(serve) as issuer:
        auth = {"jwt": {"issuer": issuer.url, "audience": "authenticated"}}
        with configured(tmp_path, [scripted()], auth=auth) as gateway:
            assert status(gateway, token(old, "ES256", "old")) == 200
            assert status(gateway, token(old, "ES256", "old", iss="https://another.example")) == 401
            assert status(gateway, token(new, "RS256", "old")) == 401
            # The public key, used as a shared secret.
            raw = old.public_key().public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)
            assert status(gateway, token(raw.hex(), "HS256", "old")) == 401

            asked = len(issuer.seen)
            assert {status(gateway, token(new, "RS256", f"made-up-{n}")) for n in range(40)} == {401}
            assert len(issuer.seen) - asked < 20

            published[:] = [jwt.algorithms.RSAAlgorithm.to_jwk(new.public_key(), True) | {"kid": "new"}]
            eventually(lambda: status(gateway, token(new, "RS256", "new")) == 200)
            assert status(gateway, token(old, "ES256", "old")) == 401


def test_keys_are_not_fetched_in_the_clear_whatever_the_issuer_says(tmp_path):
    key = ec.generate_private_key(ec.SECP256R1())

    async def serve(request):
        in_the_clear = f"http://0.0.0.0:{issuer.port}/keys"  # This server, by a name that does not count as loopback.
        if request.path == "/keys":
            return {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), True)]}
        return web.Response(status=302, headers={"Location": in_the_clear}) if moved else {"jwks_uri": in_the_clear}

    for moved in (False, True):
        with Site(serve) as issuer:
            auth = {"jwt": {"jwksUrl" if moved else "issuer": issuer.url, "audience": "authenticated"}}
            with configured(tmp_path, [scripted()], auth=auth) as gateway:
                assert status(gateway, token_of("ann", key, "ES256", iss=issuer.url)) == 503
            assert "/keys" not in [request.path for request in issuer.seen]


def test_an_issuer_that_does_not_speak_http_counts_as_down(tmp_path):
    async def garble(request):
        request.raw.transport.write(b"nonsense\r\n")
        return 200

    token = token_of("ann", ec.generate_private_key(ec.SECP256R1()), "ES256")
    with Site(garble) as issuer:
        auth = {"jwt": {"jwksUrl": issuer.url, "audience": "authenticated"}}
        with configured(tmp_path, [scripted()], auth=auth) as gateway:
            assert status(gateway, token) == 503
            assert "Traceback" not in gateway.output


def test_an_issuer_that_is_down_is_not_the_callers_fault(tmp_path):
    async def down(request):
        return 500

    with Site(down) as issuer:
        auth = {"jwt": {"jwksUrl": issuer.url, "audience": "a"}}
        with configured(tmp_path, [scripted()], auth=auth) as gateway:
            assert status(gateway, token_of("ann", ec.generate_private_key(ec.SECP256R1()), "ES256", "k")) == 503
            assert "Cannot get the keys" in gateway.output


@pytest.mark.parametrize(
    ("provider", "auth", "cause"),
    [
        ({"type": "command", "name": "c", "command": ["wc"]}, {"apiKeys": True}, '"owner", or with "shared"'),
        ({"type": "claude", "name": "c", "command": ["./none"]}, {"apiKeys": True}, '"owner", or with "shared"'),
        (scripted(), AUTH, "set JWT_SECRET to a secret"),
        (scripted(), {"jwt": {"audience": "a"}}, "give issuer, jwksUrl or secretEnvVar"),
        (scripted(), {"jwt": {"audience": "a", "jwksUrl": "http://keys.example"}}, "https://"),
    ],
)
def test_an_unsafe_config_is_refused(tmp_path, provider, auth, cause):
    configure(tmp_path, provider, scripted("b"), auth=auth)
    done = run_cli(tmp_path, "serve", "--port", "0")
    assert done.returncode == 2 and cause in done.stderr


def test_auth_allows_a_public_address_and_a_shared_command(tmp_path):
    count = {"type": "command", "name": "count", "command": ["wc", "-w"], "shared": True}
    with configured(tmp_path, [count], auth=AUTH, publicUrl="https://agents.example") as gateway:
        assert Caller(gateway.url, "1.0", token_of("bo")).send("one two").text.strip() == "2"


def test_without_auth_no_one_is_an_agents_owner(tmp_path):
    with configured(tmp_path, [scripted("mine", owner="ann"), scripted("open")]) as gateway:
        assert fetch(gateway.base("mine") + CARD).status == 404
        assert "mine has an owner" in gateway.output
