"""Stand-ins for the hosted platforms. Each checks what its documentation says the real one checks."""

import base64
import hashlib
import hmac
import json
import re
import time
import uuid
from urllib.parse import parse_qsl, quote

from aiohttp import web
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.scripts import message
from tests.support.site import Site, result, rpc_error, stream_of
from tests.support.standin import StandIn

ARN = "arn:aws:bedrock-agentcore:us-west-2:123456789012:runtime/demo-AbCdEf1234"
AWS_KEYS = ("AKIDEXAMPLE", "dummy-secret", "dummy-token")
SESSION = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"
RESOURCE = "projects/p-1/locations/us-central1/reasoningEngines/42"


class Issuer(Site):
    """A token endpoint. Its tokens last `seconds`, or until `live` is cleared."""

    def __init__(self, seconds=3600, scope=None, takes=("basic", "form"), **site):
        self.takes, self.faults = takes, []
        self.seconds, self.scope, self.live, self.down = seconds, scope, {}, False
        super().__init__(**site)

    def accepts(self, request):
        return self.live.get(request.headers.get("Authorization", "").removeprefix("Bearer "), 0) > time.time()

    def issue(self):
        token = f"token-{uuid.uuid4()}"
        self.live[token] = time.time() + self.seconds
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}

    async def handle(self, request):
        assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        if self.faults:
            return self.faults.pop(0)
        return 503 if self.down else self.grant(request, dict(parse_qsl(request.body.decode())))

    def grant(self, request, form):
        client = (form.get("client_id"), form.get("client_secret"))
        if basic := request.headers.get("Authorization"):
            client = tuple(
                parse_qsl(b"a=" + base64.b64decode(basic[6:]).replace(b":", b"&b="))[i][1].decode() for i in (0, 1)
            )
        if client != ("app", "s3cret &=+") or ("basic" if basic else "form") not in self.takes:
            why = f"AADSTS7000215: Invalid client secret {client[1]} in {request.body} {basic}."
            return web.json_response({"error": "invalid_client", "error_description": why}, status=401)
        if (form["grant_type"], form.get("scope")) != ("client_credentials", self.scope):
            return web.json_response({"error": "invalid_scope"}, status=400)
        return self.issue()


class GoogleIssuer(Issuer):
    """Takes a service account's signed assertion."""

    def key_file(self, folder):
        self._key = rsa.generate_private_key(65537, 2048)
        pem = self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {"type": "service_account", "client_email": "a@p.test", "private_key": pem.decode()}
        (folder / "account.json").write_text(json.dumps({**account, "token_uri": f"{self.url}token"}))
        return folder / "account.json"

    def grant(self, request, form):
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
        signed, _, signature = form["assertion"].rpartition(".")
        verify = self._key.public_key().verify
        verify(base64.urlsafe_b64decode(signature + "=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
        assert (claims["iss"], claims["scope"]) == ("a@p.test", "https://www.googleapis.com/auth/cloud-platform")
        return self.issue()


def sigv4_is_right(request):
    """Signature Version 4, worked out from the bytes that arrived."""
    pattern = r"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/(\d{8}/us-west-2/bedrock-agentcore/aws4_request), "
    stated = re.fullmatch(pattern + r"SignedHeaders=(\S+), Signature=(\w+)", request.headers.get("Authorization", ""))
    if not stated or not {"host", "x-amz-date", "x-amz-security-token"} <= set(stated[2].split(";")):
        return False
    scope, names, signature = stated.groups()
    path = request.raw.raw_path.partition("?")[0]
    query = "&".join(sorted(f"{quote(k, safe='')}={quote(v, safe='')}" for k, v in request.raw.query.items()))
    headers = "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";"))
    canonical = "\n".join(
        [request.method, quote(path), query, headers, names, hashlib.sha256(request.body).hexdigest()]
    )
    text = (
        f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
    )
    key = f"AWS4{AWS_KEYS[1]}".encode()
    for step in (*scope.split("/"), text):
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex() == signature


class Platform(StandIn):
    """A stand-in agent behind a platform's front door. `faults` are given, in order, before any further call works."""

    def __init__(self, *arguments, **options):
        self.faults = []
        super().__init__(*arguments, **options)

    async def inside(self, request, path=""):
        if self.faults:
            status, code, text = self.faults.pop(0)
            return web.json_response(rpc_error(code, text), status=status)
        request.path = f"/a2a{path}"
        return await super().handle(request)

    def stored_card(self):
        """As deployed, with the address that its container listens on."""
        return json.loads(json.dumps(self.card()).replace(f"{self.url}a2a", "http://localhost:1/"))


class AgentCore(Platform):
    def __init__(self, dialect, keeps_contexts=True, passes_version=True, **options):
        self.sessions, self.keeps_contexts, self.passes_version = {}, keeps_contexts, passes_version
        self.card_faults = []
        super().__init__(dialect, **options)

    async def handle(self, request):
        if not sigv4_is_right(request):
            expired = request.headers.get("X-Amz-Security-Token") == "expired-token"
            why = "The security token included in the request is expired" if expired else f"No match: {request.headers}"
            return web.json_response({"message": why}, status=403)
        root = f"/runtimes/{quote(ARN, safe='')}/invocations"
        path, session = request.raw.raw_path.partition("?")[0], request.headers.get(SESSION, "")
        if path == f"{root}/.well-known/agent.json":
            return 404
        if not path.startswith(root):
            return web.json_response(rpc_error(-32051, "No such runtime"), status=404)
        if not 33 <= len(session) <= 256:
            return web.json_response(rpc_error(-32052, "Bad session id"), status=400)
        if path == f"{root}/.well-known/agent-card.json":
            if self.card_faults:
                status, why = self.card_faults.pop(0)
                return web.json_response({"message": why}, status=status)
            card = self.stored_card()
            claimed = [{"url": "http://localhost:1/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]
            return card if self.passes_version else {**card, "supportedInterfaces": claimed}
        if not self.passes_version and "A2A-Version" in request.headers:
            return rpc_error(-32009, "Version 0.3 is not supported for this method")
        sent = request.json["params"].get("message", {})
        if not self.keeps_contexts and not sent.get("contextId", "").startswith("their-"):
            sent.pop("contextId", None)
        self.tasks = self.sessions.setdefault(session, {})  # Each session is a machine of its own.
        return await self.inside(request)


class Foundry(Platform):
    ROOT = "/api/projects/p/agents/helper/endpoint/protocols/a2a"

    def __init__(self, issuer, dialect="1.0"):
        self.issuer = issuer
        super().__init__(dialect, streaming=False)

    async def handle(self, request):
        if not self.issuer.accepts(request):
            return 401
        if request.path == f"{self.ROOT}/agentCard/v{self.shapes.version}":
            return self.stored_card()
        if request.path != self.ROOT:
            return 404
        assert all("text" in part for part in request.json["params"].get("message", {}).get("parts", ()))
        return await self.inside(request)


class Vertex(Platform):
    """The template for 1.0 has no public card, and an extended one only if it is given one."""

    def __init__(self, issuer, dialect, misses=0, extended=True):
        self.issuer, self.misses, self.extended = issuer, misses, extended
        super().__init__(dialect, streaming=False)

    async def handle(self, request):
        if not self.issuer.accepts(request):
            return web.json_response({"error": {"code": 401, "message": "No", "status": "UNAUTHENTICATED"}}, status=401)
        if self.faults:
            return web.json_response(
                {"error": {"code": (status := self.faults.pop(0)), "message": "Busy"}}, status=status
            )
        root, _, path = request.path.partition("/a2a")
        if root != f"/v1beta1/{RESOURCE}":
            missing = {"code": 404, "message": "The ReasoningEngine does not exist.", "status": "NOT_FOUND"}
            return web.json_response({"error": missing}, status=404)
        if path in ("/v1/card", "/card"):
            return self.stored_card() if path == "/v1/card" and not self.shapes.v10 else 404
        if path == "/extendedAgentCard" and self.shapes.v10:
            if request.headers.get("A2A-Version") != "1.0":
                return self._error(request, -32009, "Version 0.3 is not supported")
            unset = {"code": 400, "message": "The extended card is not configured", "status": "FAILED_PRECONDITION"}
            return self.stored_card() if self.extended else web.json_response({"error": unset}, status=400)
        if request.method == "GET" and self.misses:  # The poll went to another instance.
            self.misses -= 1
            return self._error(request, -32001, "Task not found")
        return await self.inside(request, path)

    def _waits(self, params):
        assert super()._waits(params)
        return not self.misses


class Kibana(Site):
    KEY = "a2V5LWlkOmtleQ=="

    def __init__(self, prefix="", streaming=False, **site):
        self.streaming = streaming
        self.root, self.agents, self.sent = f"{prefix}/api/agent_builder", ["dev_assistant", "ops"], []
        super().__init__(**site)

    async def handle(self, request):
        if request.headers.get("Authorization") != f"ApiKey {self.KEY}":
            return web.json_response({"statusCode": 401, "error": "Unauthorized", "message": "no"}, status=401)
        if request.path == f"{self.root}/agents":
            return {"results": [{"id": name, "name": name.title()} for name in self.agents]}
        found = re.fullmatch(rf"{self.root}/a2a/(\w+)(\.json)?", request.path)
        if not found:
            return web.json_response({"statusCode": 404, "error": "Not Found", "message": "Not Found"}, status=404)
        if found[1] not in self.agents:
            return web.json_response({"statusCode": 500, "message": f"Agent {found[1]} not found"}, status=500)
        if found[2]:
            scheme = {"type": "apiKey", "in": "header", "name": "Authorization"}
            card = {"name": found[1], "url": "http://kibana:5601/wrong", "protocolVersion": "0.3.0", "skills": []}
            return {**card, "capabilities": {"streaming": self.streaming}, "securitySchemes": {"authorization": scheme}}
        if request.rpc == "message/stream":  # As 9.6 does when a tool needs a confirmation.
            ids = {"taskId": "unstored", "contextId": "c"}
            status = {"state": "input-required", "message": message("Delete the index?")}
            return await stream_of(request, {"kind": "status-update", **ids, "status": status, "final": True})
        assert (request.headers["Content-Type"], request.rpc) == ("application/json", "message/send")
        assert request.json["params"]["configuration"]["blocking"] is True
        self.sent.append(sent := request.json["params"]["message"])
        assert "taskId" not in sent
        text = " ".join(part["text"] for part in sent["parts"])
        answer = {"fail": "Error: no connector", "delete": ""}.get(text, f"{found[1]} says {text}")
        return result({**message(answer), "taskId": "unusable", "contextId": sent.get("contextId", str(uuid.uuid4()))})
