"""Groups from a token, several issuers at once, and the metadata that says where to sign in."""

import json
import time

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.routing import Mount, Route

import anya2a
from anya2a._wiring.backends import load_config
from anya2a._wiring.sign_in import verifier_of
from tests.support.accounts import SECRET, token_of
from tests.support.configs import scripted
from tests.support.site import Site

OURS, THEIRS = "https://ours.example", "https://theirs.example"
WELL_KNOWN = "/.well-known/oauth-protected-resource"


@pytest.fixture(autouse=True)
def secrets(monkeypatch):
    monkeypatch.setenv("OURS", SECRET)
    monkeypatch.setenv("THEIRS", SECRET.upper())


def ours(**keys):
    return {"issuer": OURS, "audience": "authenticated", "secretEnvVar": "OURS", **keys}


def theirs(**keys):
    return ours(issuer=THEIRS, secretEnvVar="THEIRS") | keys


def their_token(owner, **claims):
    return token_of(owner, SECRET.upper(), **{"iss": THEIRS, **claims})


async def principal(issuers, token):
    found = await verifier_of(load_config({"server": {"auth": {"jwt": issuers}}}))(token)
    return found and found[0]


@pytest.mark.parametrize(
    ("claim", "claims", "groups"),
    [
        (None, {"groups": ["hr"]}, ()),
        ("groups", {"groups": ["sales", "hr", "hr"]}, ("hr", "sales")),
        ("groups", {"groups": "Human Resources"}, ("Human Resources",)),
        ("groups", {"groups": ["/hr", "/sales/hr", "/"]}, ("hr", "sales/hr")),
        ("groups", {"groups": [1, None, "", "a\nb", ["hr"], "ok"]}, ("ok",)),
        ("groups", {"groups": {"hr": True}}, ()),
        ("groups", {}, ()),
        ("realm_access.roles", {"realm_access": {"roles": ["hr"]}}, ("hr",)),
        ("realm_access.roles", {"realm_access": ["roles"]}, ()),
        ("resource_access.my.app.roles", {"resource_access": {"my": {}, "my.app": {"roles": ["hr"]}}}, ("hr",)),
        ("cognito:groups", {"cognito:groups": ["hr"]}, ("hr",)),
        ("https://example.com/groups", {"https://example.com/groups": ["hr"]}, ("hr",)),
        ("https://example.com/app.teams", {"https://example.com/app": {"teams": "hr"}}, ("hr",)),
    ],
)
async def test_groups_come_from_the_claim_that_is_named(claim, claims, groups):
    assert (await principal(ours(groupsClaim=claim), token_of("ann", iss=OURS, **claims))).groups == groups


async def test_a_refreshed_token_is_the_same_principal():
    first, later = (token_of("ann", iss=OURS, jti=each, g=list(each)) for each in ("ab", "ba"))
    assert await principal(ours(groupsClaim="g"), first) == await principal(ours(groupsClaim="g"), later)


@pytest.mark.parametrize("first", [ours(groupsClaim="g"), ours(groupsClaim="g", issuer=None)])
async def test_a_second_issuer_has_names_of_its_own_and_changes_none_of_the_firsts(first):
    both, anns = [first, theirs(groupsClaim="g")], token_of("ann", iss=OURS, g=["hr", f"{THEIRS}#hr"])
    ann, other = await principal(both, anns), await principal(both, their_token("ann", g="hr"))
    assert (ann.id, ann.groups, ann.key) == ("ann", ("hr",), (await principal(first, anns)).key)
    assert (other.id, other.groups, other.key) == (f"{THEIRS}#ann", (f"{THEIRS}#hr",), f"jwt {THEIRS}")
    for token in (token_of(other.id, iss=OURS), token_of("ann", iss=THEIRS), their_token("ann", iss=OURS)):
        assert await principal(both, token) is None
    for iss in (None, "https://third.example", [THEIRS], {}):
        claims = b'{"sub": "ann", "aud": "authenticated", "exp": 9999999999, "iss": %b}' % json.dumps(iss).encode()
        assert await principal(both, jwt.api_jws.encode(claims, SECRET.upper())) is None


@pytest.mark.parametrize(
    ("prefixes", "sub", "account"),
    [
        ((None, "p:"), "ann", "p:ann"),
        ((None, ""), "ann", "ann"),
        (("p:q:", "p:"), "q:ann", None),
        ((None, "lo"), "cal", None),
        ((None, "p:"), "", None),
        ((None, "p:"), "a" * 255, None),
    ],
)
async def test_a_prefix_can_be_chosen(prefixes, sub, account):
    found = await principal([ours(prefix=prefixes[0]), theirs(prefix=prefixes[1])], their_token(sub))
    assert (found and found.id) == account


async def test_one_issuers_public_key_passes_no_token_of_another():
    keys = {name: ec.generate_private_key(ec.SECP256R1()) for name in (OURS, THEIRS)}

    async def published(request):
        key = keys[OURS if request.path == "/ours" else THEIRS].public_key()
        return {"keys": [jwt.algorithms.ECAlgorithm.to_jwk(key, True) | {"kid": "same"}]}

    with Site(published) as site:
        both = [ours(secretEnvVar=None, jwksUrl=f"{site.url}ours"), theirs(secretEnvVar=None, jwksUrl=site.url)]
        for signer, key in keys.items():
            for named in keys:
                assert bool(await principal(both, token_of("ann", key, "ES256", "same", iss=named))) == (
                    signer == named
                )


@pytest.mark.parametrize(
    ("audience", "claims", "passes"),
    [
        (None, {}, True),
        (None, {"client_id": "another"}, False),
        (None, {"client_id": None}, False),
        (None, {"token_use": "id"}, False),
        (None, {"token_use": None}, False),
        (None, {"aud": "elsewhere"}, False),
        (None, {"exp": time.time() - 1}, False),
        ("us", {}, True),
        ("us", {"aud": "us"}, True),
        ("us", {"aud": "elsewhere"}, False),
        ("us", {"aud": "us", "client_id": "another"}, False),
    ],
)
async def test_cognitos_access_tokens_pass_by_their_client_and_only_at_that_issuer(audience, claims, passes):
    both = [ours(), theirs(audience=audience, clientIds=["app"])]
    claims = {"aud": None, "client_id": "app", "token_use": "access", **claims}
    assert bool(await principal(both, their_token("ann", **claims))) == passes
    assert await principal(both, token_of("ann", iss=OURS, **claims)) is None


async def test_googles_two_spellings_are_one_issuer_when_the_config_says_so():
    google = theirs(issuer="https://accounts.google.com", audience=["app", "authenticated"])
    long, short = (their_token("1", iss=each) for each in ("https://accounts.google.com", "accounts.google.com"))
    assert await principal(google, long) and await principal(google, short) is None
    both = [ours(), google | {"issuerAliases": ["accounts.google.com"]}]
    assert await principal(both, long) == await principal(both, short) is not None
    assert await principal(both, token_of("ann", iss="ours.example")) is None


@pytest.mark.parametrize(
    ("issuers", "why"),
    [
        ([], "length >= 1"),
        (ours(audience=None), "give audience"),
        (ours(audience=[]), "length >= 1"),
        (ours(issuer=None, clientIds=["app"]), "need issuer"),
        ([ours(), ours()], "an issuer of its own"),
        ([ours(), theirs(issuerAliases=[OURS])], "an issuer of its own"),
        ([ours(), theirs(issuer=None)], "needs issuer or prefix"),
        (ours(prefix="group:"), "prefix takes"),
        (ours(scopes=['a"b']), "scopes"),
    ],
)
def test_issuers_that_could_be_mistaken_are_refused(issuers, why):
    with pytest.raises(anya2a.UsageError, match=why):
        load_config({"server": {"auth": {"jwt": issuers}}})


def gateway_of(tmp_path, auth, **server):
    return anya2a.create_app(config={"providers": [scripted()], "server": {"auth": auth, **server}}, db=tmp_path / "db")


def client_of(app):
    return httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost")


@pytest.mark.parametrize(
    ("mount", "public"), [("", None), ("/agents", None), ("", "https://x.example/a"), ("/a", "https://x.example/a/")]
)
async def test_a_401_leads_to_the_metadata_of_its_resource(tmp_path, mount, public):
    gateway = gateway_of(tmp_path, {"jwt": [ours(scopes=["a", "b"]), theirs()]}, publicUrl=public)
    base = public.rstrip("/") if public else f"http://localhost{mount}"
    app = Starlette(routes=[Mount(mount, gateway), Route(WELL_KNOWN + "/{rest:path}", gateway)])
    async with gateway, client_of(app) as http:
        for path, resource in (("/mcp", "/mcp"), ("/mcp/", "/mcp"), ("/api/agents", "")):
            refused = await http.post(mount + path, headers={"Authorization": "Bearer wrong"})
            assert refused.status_code == 401
            named = f'Bearer resource_metadata="{base}{WELL_KNOWN}{resource}", scope="a b"'
            assert refused.headers["WWW-Authenticate"] == named
            for place in (mount + WELL_KNOWN + resource, *([f"{WELL_KNOWN}/a{resource}"] if public else [])):
                assert (await http.get(place)).json() == {
                    "resource": base + resource,
                    "authorization_servers": [OURS, THEIRS],
                    "bearer_methods_supported": ["header"],
                    "scopes_supported": ["a", "b"],
                }
        assert (await http.get(f"{mount}{WELL_KNOWN}/other")).status_code == 404


@pytest.mark.parametrize("auth", [None, {"apiKeys": True}, {"jwt": ours(issuer="ours")}])
async def test_with_nowhere_to_sign_in_there_is_no_metadata(tmp_path, auth):
    gateway = gateway_of(tmp_path, auth)
    async with gateway, client_of(gateway) as http:
        assert [(await http.get(WELL_KNOWN + each)).status_code for each in ("", "/mcp")] == [404, 404]
        assert (await http.get("/api/agents")).headers.get("WWW-Authenticate") == (auth and "Bearer")
