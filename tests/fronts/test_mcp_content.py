"""A result holds only content that the client, and the model behind it, can take."""

import base64

import pytest

from tests.support.bridges import Pipes
from tests.support.configs import configure
from tests.support.hubs import ECHO

PNG, JPEG, SVG = b"\x89PNG\r\n\x1a\n....", b"\xff\xd8\xff\xe0....", b"<svg/>"


class Client(Pipes):
    def __init__(self, home, revision):
        self._revision = revision
        super().__init__(configure(home, {"type": "python", "name": "echo", "target": ECHO}, mcp={"pageSize": 200}))

    def request(self, method, params):
        return super().request(
            method, params | {"protocolVersion": self._revision} if method == "initialize" else params
        )

    def echoed(self, media_type=None, content=b"", **arguments):
        if media_type:
            arguments["file_data"] = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
        [_, block] = self.result(self.start("send_message", agent_id="echo", message="hi", **arguments))["content"]
        return block

    def read(self, uri):
        return self.result(self.request("resources/read", {"uri": uri}))["contents"][0]


def test_only_images_that_a_model_takes_are_image_content_and_under_their_real_type(tmp_path):
    with Client(tmp_path, "2025-06-18") as client:
        for stated, content, real in [
            ("image/png", PNG, "image/png"),
            ("image/jpeg", PNG, "image/png"),
            ("IMAGE/JPG", JPEG, "image/jpeg"),
            ("image/webp", b"RIFF\n\0\0\0WEBP", "image/webp"),
        ]:
            block = client.echoed(stated, content)
            assert (block["type"], block["mimeType"], base64.b64decode(block["data"])) == ("image", real, content)
        assert client.echoed("image/svg+xml", SVG)["resource"]["text"] == "<svg/>"
        for stated, content in [("image/tiff", b"II*\0"), ("image/png", b"<html>404"), ("image/png", b"")]:
            link = client.echoed(stated, content)
            assert (link["type"], base64.b64decode(client.read(link["uri"])["blob"])) == ("resource_link", content)


@pytest.mark.parametrize(("revision", "audio"), [("2024-11-05", "resource"), ("2025-03-26", "audio")])
def test_an_older_client_gets_only_what_its_revision_has(tmp_path, revision, audio):
    with Client(tmp_path, revision) as client:
        assert client.echoed("audio/wav", b"RIFF")["type"] == audio
        far = client.echoed(file_url="https://files.test/r.pdf")
        assert far == {"type": "text", "text": "[file: file, application/pdf, https://files.test/r.pdf]"}
        uri = client.echoed("text/plain", b"x" * 500)["text"].rstrip("]").rpartition(" ")[2]
        assert client.read(uri)["text"] == "x" * 500
