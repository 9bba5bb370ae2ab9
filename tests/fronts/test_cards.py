"""Signed cards, against the official SDKs' signers and verifiers, and extended cards."""

import base64
import copy
import json
import urllib.request
from contextlib import ExitStack
from pathlib import Path

import jwt
import pytest
from cryptography.hazmat.primitives import serialization as ser
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

import anya2a
from anya2a._wire.cards.forms import forms
from anya2a._wire.cards.signatures import sign, signed_part
from anya2a._wiring.keys import read_keys
from tests.support.peers import SIGNERS, ClientError, PeerAgent, PeerClient
from tests.support.processes import ROOT, Gateway, run_cli
from tests.support.site import Site, result, rpc_error

KEYS = {
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "RS256": rsa.generate_private_key(65537, 2048),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
KEY, OTHER = KEYS["ES256"], ec.generate_private_key(ec.SECP256R1())
CARD_PATH = ".well-known/agent-card.json"


def private(key, password=None):
    locked = ser.BestAvailableEncryption(password) if password else ser.NoEncryption()
    return key.private_bytes(ser.Encoding.PEM, ser.PrivateFormat.PKCS8, locked).decode()


def public(key):
    return key.public_key().public_bytes(ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo).decode()


def jwk(key, **more):
    return jwt.get_algorithm_by_name("ES256").to_jwk(key.public_key(), as_dict=True) | more


def file_of(text, name="trusted.pem"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(name)


def signed(card, key=KEY):
    return {**card, "signatures": sign(card, read_keys(file_of(private(key), "signing.pem"))[0])}


def get_json(url):
    with urllib.request.urlopen(url) as reply:
        return json.load(reply)


def card_at(url, version="1.0"):
    """It has what the forms disagree on: empties, defaults, numbers and text beyond ASCII."""
    params = {"n": 1, "x": 2.5, "tiny": 1e-7, "none": "", "\U0001f600": [], "\uff21": "é"}
    card = {
        "name": "Zürich ✓",
        "description": "",
        "version": "1",
        "capabilities": {"streaming": False, "extensions": [{"uri": "urn:x", "required": False, "params": params}]},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "a", "name": "A", "description": "Does it.", "tags": [], "examples": []}],
    }
    if version == "0.3":
        schemes = {"key": {"type": "apiKey", "in": "header", "name": "X-Own"}}
        return card | {"url": url, "protocolVersion": "0.3.0", "securitySchemes": schemes, "security": [{"key": []}]}
    return card | {
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": ""}],
        "securitySchemes": {"key": {"apiKeySecurityScheme": {"location": "header", "name": "X-Own"}}},
        "securityRequirements": [{"schemes": {"key": {"list": []}}}],
    }


class Agent(Site):
    card = extended = None

    async def handle(self, request):
        if request.method == "GET":
            return (request.path == f"/{CARD_PATH}" and self.card) or 404
        if request.rpc == "GetExtendedAgentCard":
            return result(self.extended) if self.extended else rpc_error(-32007)
        if request.rpc in ("SendMessage", "message/send"):
            return result({"kind": "message", "role": "agent", "parts": [{"text": request.path}]})
        return rpc_error(-32001)

    @property
    def posts(self):
        return [request for request in self.seen if request.method == "POST"]


@pytest.fixture
def site():
    with Agent() as site:
        yield site


@pytest.fixture(scope="module")
def sdks(tmp_path_factory):
    started = {}

    def use(name, op, card, key, alg="ES256"):
        if name not in started:
            started[name] = stack.enter_context(PeerClient(name, tmp_path_factory.mktemp("signer")))
        [answer] = started[name].call(op, "", {"card": card, "key": key, "alg": alg})
        return answer

    with ExitStack() as stack:
        yield use


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    home = tmp_path_factory.mktemp("gateway")
    (home / "key.pem").write_text(private(KEY))
    provider = {"type": "python", "name": "echo", "target": f"{ROOT}/tests/agents/samples.py:echo", "public": True}
    server = {"signing": {"key": "key.pem", "keyId": "ours"}, "auth": {"apiKeys": True}}
    (home / "agents.json").write_text(json.dumps({"providers": [provider], "server": server}))
    with Gateway(home) as gateway:
        gateway.key = run_cli(home, "keys", "create", "ann", "--db", gateway.db).stdout.strip()
        yield gateway


async def ask(url, **settings):
    settings.setdefault("trusted_keys", [file_of(public(KEY), "usual.pem")])
    async with anya2a.connect(url, **settings) as agent:
        return (await agent.ask("hi")).text


def test_the_example_in_the_specification_has_its_stated_form():
    capabilities = {"streaming": False, "pushNotifications": False, "extensions": []}
    payload, _ = next(forms({"name": "Example Agent", "description": "", "capabilities": capabilities, "skills": []}))
    assert payload == (
        b'{"capabilities":{"pushNotifications":false,"streaming":false},"description":"","name":"Example Agent",'
        b'"skills":[]}'
    )


@pytest.mark.parametrize("name", SIGNERS)
@pytest.mark.parametrize("pinned", [False, True])
def test_the_sdks_accept_the_gateways_cards_until_they_are_altered(sdks, gateway, name, pinned):
    card = get_json(f"{gateway.url}{SIGNERS[name][0] + '/' if pinned else ''}{CARD_PATH}")
    assert sdks(name, "verify", card, public(KEY)) == "echo"
    header = json.loads(base64.urlsafe_b64decode(card["signatures"][0]["protected"] + "=="))
    assert header == {"alg": "ES256", "kid": "ours", "typ": "JOSE"}
    with pytest.raises(ClientError, match="No valid signature"):
        sdks(name, "verify", {**card, "version": "2"}, public(KEY))


@pytest.mark.parametrize("name", SIGNERS)
@pytest.mark.parametrize("alg", KEYS)
async def test_an_awkward_card_is_signed_and_checked_both_ways(sdks, site, name, alg):
    key, card = KEYS[alg], card_at(f"{site.url}a2a", SIGNERS[name][0])
    assert sdks(name, "verify", signed(card, key), public(key), alg) == "Zürich ✓"
    site.card = sdks(name, "sign", card, private(key), alg)
    assert await ask(site.url, trusted_keys=file_of(public(key)), auth=anya2a.auth.api_key("secret")) == "/a2a"
    assert [request.headers["X-Own"] for request in site.posts] == ["secret"]


@pytest.mark.parametrize("dialect", ["1.0", "0.3", "0.1"])
async def test_our_client_accepts_the_gateways_cards(gateway, dialect):
    assert await ask(f"{gateway.url}{dialect}/", auth=anya2a.auth.bearer(gateway.key)) == "hi"
    assert get_json(gateway.url + CARD_PATH) == get_json(gateway.url + CARD_PATH)


def with_header(card, header, signature):
    protected = base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip("=")
    return {**card, "signatures": [{"protected": protected, "signature": signature}]}


def with_public_key_as_secret(card):
    unsigned = with_header(card, {"alg": "HS256"}, "")
    text = f"{unsigned['signatures'][0]['protected']}.".encode() + jwt.utils.base64url_encode(next(forms(card))[0])
    mac = jwt.get_algorithm_by_name("HS256").sign(text, public(KEY).encode())
    return with_header(card, {"alg": "HS256"}, jwt.utils.base64url_encode(mac).decode())


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda card: None, "no card"),
        (lambda card: card, "is not signed"),
        (lambda card: signed(card, OTHER), "not trusted"),
        (lambda card: signed(card_at("http://127.0.0.1:9/")) | card, "altered"),
        (lambda card: with_header(card, {"alg": "none"}, ""), "altered"),
        (lambda card: with_header(card, {"alg": ["ES256"], "kid": 1}, "AA"), "altered"),
        (with_public_key_as_secret, "altered"),
        (lambda card: card | {"signatures": [None, {}, {"protected": 1, "signature": "é"}]}, "altered"),
        (lambda card: card | {"signatures": "yes", "iconUrl": 10**400}, "altered"),
    ],
)
async def test_an_agent_that_no_trusted_key_vouches_for_gets_no_call(site, make, reason):
    site.card = make(card_at(f"{site.url}a2a"))
    with pytest.raises(anya2a.Unreachable, match=reason) as caught:
        await ask(site.url)
    assert caught.value.unsent
    if site.card:
        with pytest.raises(anya2a.Unreachable, match=reason):
            await ask(site.url, card=site.card)
    assert not site.posts
    assert await ask(site.url, trusted_keys=None) in ("/a2a", "/")


async def test_fields_that_the_signature_does_not_cover_are_not_read(sdks, site):
    forged = card_at(f"{site.url}forged")
    site.card = sdks("py-0.3-signer", "sign", card_at(f"{site.url}a2a", "0.3"), private(KEY))
    site.card["supportedInterfaces"] = forged["supportedInterfaces"]
    site.card["securitySchemes"]["key"]["apiKeySecurityScheme"] = {"location": "query", "name": "leak"}
    assert await ask(site.url, trusted_keys=None) == "/forged"
    assert await ask(site.url, auth=anya2a.auth.api_key("secret")) == "/a2a"
    assert site.posts[-1].headers["X-Own"] == "secret"

    site.card = sdks("py-1.0-signer", "sign", card_at(f"{site.url}a2a"), private(KEY))
    site.card = {**site.card, "supported_interfaces": forged["supportedInterfaces"]}
    assert await ask(site.url, trusted_keys=None) == "/forged"
    assert await ask(site.url) == "/a2a"


@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_no_change_to_a_signed_card_is_believed(version):
    card, keys = signed(card_at("https://agent.example.com/", version)), read_keys(file_of(public(KEY)))

    def changes(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            if key != "signatures":
                was, node[key] = node[key], "forged"
                yield
                node[key] = was
                yield from changes(was) if isinstance(was, dict | list) else ()

    outcomes = [json.dumps(signed_part(copy.deepcopy(card), keys)) for _ in changes(card)]
    assert len(outcomes) > 30 and not any("forged" in outcome for outcome in outcomes)
    assert signed_part(card, keys)["name"] == "Zürich ✓"


async def test_serving_a_copy_of_a_signed_card_does_not_attract_the_calls(site):
    with Agent() as impostor:
        impostor.card = signed(card_at(f"{site.url}a2a"))
        assert await ask(impostor.url) == "/a2a"
        assert (len(site.posts), impostor.posts) == (1, [])
        impostor.card = signed(card_at("/a2a"))
        with pytest.raises(anya2a.Unreachable, match="as the endpoint"):
            await ask(impostor.url)
        assert await ask(impostor.url, endpoint=f"{site.url}chosen") == "/chosen"
        assert not impostor.posts


KEY_FILES = {
    "several keys, with notes and CRLF": f"\ufeffold\n{public(OTHER)}\nnew\n{public(KEY)}".replace("\n", "\r\n"),
    "a private key": private(KEY),
    "a JWK": json.dumps(jwk(KEY)),
    "a set in UTF-16": json.dumps({"keys": [{"kty": "new"}, jwk(OTHER), jwk(KEY, alg="ES256")]}).encode("utf-16"),
}


@pytest.mark.parametrize("kind", KEY_FILES)
async def test_key_files_are_found_beside_the_config(site, kind):
    site.card = signed(card_at(f"{site.url}a2a"))
    Path("sub").mkdir()
    file_of(KEY_FILES[kind], "sub/keys")
    provider = {"type": "a2a", "name": "a", "baseUrl": site.url, "trustedKeys": ["keys"]}
    config = file_of(json.dumps({"providers": [provider]}), "sub/agents.json")
    assert await ask("a", config=config, trusted_keys=None) == "/a2a"


BAD_KEY_FILES = [
    ("", "not a key"),
    ('{"keys": [\n{},]}', "not valid JSON.*line 2"),
    (public(KEY).replace("A", "!", 9), "damaged"),
    (private(KEY, b"word"), "has a password"),
    (public(rsa.generate_private_key(65537, 1024)), "2048 bits"),
    ('{"keys": [{"kty": "oct", "k": "c2VjcmV0"}, 3, {"kty": "EC", "crv": []}]}', "no key for signatures"),
    (json.dumps(jwk(KEY, use="enc")), "no key for signatures"),
]


@pytest.mark.parametrize(("content", "reason"), BAD_KEY_FILES, ids=[reason for _, reason in BAD_KEY_FILES])
async def test_a_key_file_that_is_no_use_is_named(site, content, reason):
    with pytest.raises(anya2a.UsageError, match=f"trusted.pem.*{reason}"):
        await ask(site.url, trusted_keys=[file_of(public(KEY), "good.pem"), file_of(content, "my-trusted.pem")])


async def test_no_keys_is_a_mistake_and_not_a_way_to_trust_everyone(site):
    for keys, reason in (([], "one or more"), ([b"key"], "one or more"), ("absent.pem", "Cannot read")):
        with pytest.raises(anya2a.UsageError, match=reason):
            await ask(site.url, trusted_keys=keys)
    with pytest.raises(anya2a.UsageError, match="one private key"):
        anya2a.create_app({"a": site.url}, config={"server": {"signing": {"key": str(file_of(public(KEY)))}}})
    assert not site.seen


def test_a_keys_id_is_its_thumbprint():
    key = {"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}  # RFC 8037, A.3.
    assert read_keys(file_of(json.dumps(key)))[0].id == "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"


def skills(url):
    return [skill["id"] for skill in get_json(url)["skills"]]


def test_the_sdk_agents_extended_cards_come_through_the_gateway(tmp_path):
    with ExitStack() as stack:
        names = ("py-1.0", "py-1.0-rest", "py-0.3", "py-0.3-rest", "py-0.2")
        agents = [f"{name}={stack.enter_context(PeerAgent(name, tmp_path)).url}" for name in names]
        gateway = stack.enter_context(Gateway(tmp_path, *agents))
        for base in map(gateway.base, names):
            assert "secret" not in skills(base + CARD_PATH)
            for path in ("rest/extendedAgentCard", "rest/v1/card", "agent/authenticatedExtendedCard"):
                assert "secret" in skills(base + path), gateway.output


def test_an_extended_card_is_checked_and_filtered_or_else_the_public_one_serves(site, tmp_path):
    card = card_at(f"{site.url}a2a") | {"capabilities": {"extendedAgentCard": True}}
    site.card, more = signed(card), card | {"skills": [{"id": "secret"}, {"id": "blocked"}]}
    provider = {"type": "a2a", "name": "a", "baseUrl": site.url, "skills": {"block": ["blocked"]}}
    file_of(json.dumps({"providers": [provider | {"trustedKeys": [str(file_of(public(KEY)))]}]}), "agents.json")
    with Gateway(tmp_path) as gateway:
        for site.extended, expected in ((signed(more), ["secret"]), (more, ["a"]), (None, ["a"])):
            assert skills(f"{gateway.url}rest/extendedAgentCard") == expected
        assert "signatures" not in get_json(gateway.url + CARD_PATH)
