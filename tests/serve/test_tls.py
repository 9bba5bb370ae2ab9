"""`server.tls`, on both ports and in each way of running."""

import json
import ssl
from contextlib import closing
from http.client import HTTPSConnection

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

import anya2a
from anya2a._serve.tls import load_certificate
from anya2a._wiring.backends import load_config
from tests.support.configs import configure, scripted
from tests.support.processes import Gateway, free_port, run_cli

TLS = {"cert": "cert.pem", "key": "key.pem"}


@pytest.fixture
def folder(tmp_path):
    """The config's, which is not the working folder."""
    (folder := tmp_path / "config").mkdir()
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    authority.private_key_pem.write_to_path(folder / "other.pem")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    encryption = serialization.BestAvailableEncryption(b"password")
    locked = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
    (folder / "locked.pem").write_bytes(locked)
    (folder / "cut.pem").write_bytes(issued.cert_chain_pems[0].bytes()[:200])
    return folder


@pytest.mark.parametrize("flags", [[], ["--workers", "2"], ["--reload"]], ids=["alone", "workers", "reload"])
def test_both_ports_are_served_with_the_certificate(tmp_path, folder, flags):
    configure(folder, scripted(), tls=TLS, grpcPort=(port := free_port()))
    trust, context = anya2a.auth.tls(ca=folder / "ca.pem"), ssl.create_default_context(cafile=folder / "ca.pem")
    with (
        Gateway(tmp_path, "--config", folder / "agents.json", *flags) as gateway,
        closing(HTTPSConnection("127.0.0.1", int(gateway.command[-1]), context=context)) as idle,
    ):
        assert f"The console is at {gateway.url}console" in gateway.output
        assert "http://" not in gateway.output
        for over in ({}, {"dialect": "1.0-grpc", "endpoint": f"https://127.0.0.1:{port}"}):
            with anya2a.connect_sync(gateway.url, auth=trust, **over) as agent:
                assert agent.ask("count 2").text == "0 1 "
        idle.request("GET", "/.well-known/agent-card.json")
        assert json.load(idle.getresponse())["supportedInterfaces"][0]["url"].startswith(gateway.url)
        before = gateway.output
        assert (gateway.stop(), gateway.output) == (0, before)


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"cert": "none.pem"}, "server.tls.cert: cannot read .*none.pem: No such file"),
        ({"key": "."}, "server.tls.key: cannot read"),
        ({"cert": "key.pem"}, "holds no certificate"),
        ({"key": "cert.pem"}, "holds no private key"),
        ({"key": "other.pem"}, "is not the key of"),
        ({"key": "locked.pem"}, "is encrypted"),
        ({"cert": "cut.pem"}, "cannot be used"),
        ({"key": None}, "missing required field `key`"),
    ],
)
def test_a_bad_file_is_named(folder, files, problem):
    configure(folder, scripted(), tls=TLS | files)
    with pytest.raises(anya2a.UsageError, match=problem):
        load_certificate(load_config(folder / "agents.json"))


def test_a_missing_file_stops_the_start(tmp_path):
    done = run_cli(configure(tmp_path, scripted(), tls=TLS), "serve", "--reload", "--port", 0)
    assert (done.returncode, "server.tls.cert" in done.stderr) == (2, True)
