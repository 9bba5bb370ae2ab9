"""Deployments: SIGTERM, alone and behind a load balancer, and the sample config."""

import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.accounts import signed_in
from tests.support.caller import Caller, Outcome, fetch
from tests.support.configs import configure, remote, scripted
from tests.support.processes import ROOT, Gateway, eventually, free_port, missing
from tests.support.quick import announce_process
from tests.support.standin import StandIn

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {}
http {
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream replicas { %s keepalive 16; }
  server {
    listen 127.0.0.1:%d;
    location / {
      proxy_pass http://replicas;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $http_host;
    }
  }
}
"""


def accepts(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rstrip("/").rpartition(":")[2]))) == 0


@contextmanager
def balancer(home, *replicas):
    announce_process()
    nginx = shutil.which("nginx") or shutil.which("/usr/sbin/nginx") or missing("nginx")
    port = free_port()
    servers = " ".join(f"server {each.url[7:-1]};" for each in replicas)
    (home / "nginx.conf").write_text(NGINX % (servers, port))
    with subprocess.Popen([nginx, "-p", home, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: accepts(f"http://127.0.0.1:{port}/"), what="the start of nginx")
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.kill()


def test_a_turn_that_outlasts_the_drain_is_interrupted(tmp_path):
    with Gateway(configure(tmp_path, scripted(), drain=0)) as gateway:
        stream = Caller(gateway.url, "1.0").stream("count 2 2")  # It would end within the default drain.
        next(stream)
        assert gateway.stop() == 0
        assert "interrupted" in Outcome(stream).say


def test_a_request_that_outlasts_the_stop_has_its_connection_broken_and_leaves_no_traceback(tmp_path):
    with Gateway(configure(tmp_path, scripted())) as gateway:
        with socket.create_connection(("127.0.0.1", int(gateway.command[-1])), timeout=30) as slow:
            head = "POST /jsonrpc HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            slow.sendall(f"{head}Content-Length: 9\r\nExpect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in slow.recv(1000)
            assert gateway.stop() == 0
            assert slow.recv(1000) == b""
        assert "Traceback" not in gateway.output


def test_through_the_delay_a_gateway_is_unready_but_serves(tmp_path):
    with Gateway(configure(tmp_path, scripted(), drainDelay=600)) as gateway:
        gateway.process.terminate()
        eventually(lambda: fetch(f"{gateway.url}readyz").status == 503)
        health = fetch(f"{gateway.url}healthz")
        assert (health.status, health.headers.get_all("Connection")) == (200, ["close"])
        assert Caller(gateway.url, "1.0").send("hi").text == "hi"


def test_behind_nginx_a_replica_stops_with_no_call_failing(tmp_path):
    def load():
        while not stop.is_set():
            done.append(Caller(f"{url}api/a2a/far/", "1.0").send("count 2 0.01").text)

    stop, done = threading.Event(), []
    with StandIn("1.0") as agent:
        configure(tmp_path, remote(agent, "far"), scripted(), drainDelay=1, drain=120)
        with (
            Gateway(tmp_path, "--workers", "2") as leaving,
            Gateway(tmp_path) as staying,
            balancer(tmp_path, leaving, staying) as url,
            ThreadPoolExecutor() as pool,
        ):
            held = {"far": "hold", "scripted": f"hold {tmp_path / 'go'}"}
            streams = [Caller(leaving.base(name), "1.0").stream(text) for name, text in held.items()]
            tasks = [next(stream)["id"] for stream in streams]
            loads = [pool.submit(load) for _ in range(4)]
            try:
                eventually(lambda: len(done) > 8)
                leaving.process.terminate()
                eventually(lambda: not accepts(leaving.url), what="the closing of the port")
                assert Caller(f"{url}api/a2a/far/", "1.0").get(tasks[0]).state == "working"
                agent.release(), (tmp_path / "go").touch()
                assert [Outcome(stream).text for stream in streams] == ["first second"] * 2
                assert leaving.process.wait(60) == 0
                enough = len(done) + 8
                eventually(lambda: len(done) > enough)
            finally:
                stop.set()
            assert [each.exception() for each in loads] == [None] * 4
        assert set(done) == {"0 1 "}
        assert len(agent.received) == len(done) + 1


def test_the_compose_files_config_serves_only_callers_with_a_key(tmp_path):
    key = signed_in(tmp_path, "alice")
    with Gateway(tmp_path, "--config", ROOT / "deploy/config/agents.json") as gateway:
        assert fetch(gateway.url).status == 401
        assert Caller(gateway.url, "1.0", headers=key | {"Host": "gateway-2:3008"}).send("one two").text.strip() == "2"
