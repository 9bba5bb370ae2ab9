"""A real `hivemind-core listen` with our plugin, and real satellites on it."""

import json
import queue
import shutil
import socket
import subprocess
import threading
import uuid
from collections import defaultdict

from tests.support.peers import SOURCES, installed
from tests.support.processes import Server, eventually, free_port, scratch_env

UTTERANCE = "recognizer_loop:utterance"
ENDS = ("ovos.utterance.handled", "hive.query.complete")
#: Only an administrator may use hub 4's default session.
KEYS = {"kitchen": "k1tchen-0f3a9c5e7b1d4e68", "hall": "ha11-92c4e6a8b0d1f357a", "admin": "adm1n-5d7f9b1c3e0a2468"}
PASSWORD = "quartz-Lantern-71-meadow-Violin"


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def enrol(generation, home):
    """Make `home` one whose hub knows the satellites in KEYS."""
    hub = installed(f"hivemind-{generation}") / "bin" / "hivemind-core"

    def run(*words):
        subprocess.run([hub, *words], env=scratch_env(home), cwd=home, check=True, capture_output=True, timeout=90)

    for number, (name, key) in enumerate(KEYS.items(), 1):
        run("add-client", "--name", name, "--access-key", key, "--password", PASSWORD, "--admin", str(name == "admin"))
        if generation == 5:
            run("allow-msg", UTTERANCE, str(number))
    if generation == 5:
        run("allow-msg", "ovos.utterance.handle", "1")
    return home


class Hive(Server):
    def __init__(self, generation, enrolled, home, agent_protocol, ovos=None):
        programs, self.port = installed(f"hivemind-{generation}") / "bin", free_port()
        shutil.copytree(enrolled, home, dirs_exist_ok=True)
        network = {"hivemind-websocket-plugin": {"host": "127.0.0.1", "port": self.port, "ssl": False}}
        settings = {"agent_protocol": agent_protocol, "network_protocol": network, "presence": {"enabled": False}}
        _write(home / ".config/hivemind-core/server.json", settings)
        _write(home / ".config/mycroft/mycroft.conf", {"hivemind": {"a2a_agent": ovos}} if ovos else {})
        # Hub 4's client takes seconds to make its key, so that is kept. Hub 5's would remember the last hub's key.
        own = (enrolled.parent if generation == 4 else home) / "satellites"
        own.mkdir(exist_ok=True)
        self._heard = defaultdict(queue.Queue)
        self._satellites = subprocess.Popen(
            [programs / "python", SOURCES / "satellite.py", str(self.port)],
            env=scratch_env(own),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        super().__init__([programs / "hivemind-core", "listen"], home)

    def _address(self):
        assert self.process.poll() is None, self.output
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _read(self):
        for line in self._satellites.stdout:
            if line.startswith('{"name"'):
                heard = json.loads(line)
                self._heard[heard["name"]].put((heard["kind"], heard["data"]))

    def tell(self, **command):
        print(json.dumps(command), file=self._satellites.stdin, flush=True)

    def satellite(self, key, session):
        name = uuid.uuid4().hex
        satellite = Satellite(self, name, self._heard[name])
        self.tell(do="connect", name=name, key=KEYS[key], password=PASSWORD, session=session)
        satellite.next("connected")
        return satellite

    def logs(self, text):
        return eventually(lambda: text in self.output, what=f"{text!r} in the hub's log")

    def __exit__(self, *exc):
        self._satellites.kill()
        self._reader.join()
        self._satellites.communicate()
        self.kill()
        print(self.output[-3000:])


class Satellite:
    def __init__(self, hive, name, heard):
        self._hive, self._name, self._heard = hive, name, heard
        #: The data of the last `speak`.
        self.last = None

    def next(self, *kinds):
        while (heard := self._heard.get(timeout=40))[0] not in kinds:
            pass
        return heard

    def say(self, text, lang="en-US", topic=UTTERANCE, query=False):
        self._hive.tell(do="say", name=self._name, data={"utterances": [text], "lang": lang}, topic=topic, query=query)

    def sentence(self):
        """The next one, or None at the end of an answer."""
        kind, data = self.next("speak", *ENDS)
        if kind in ENDS:
            return None
        self.last = data
        return data["utterance"]

    def rest(self):
        return list(iter(self.sentence, None))

    def ask(self, text, **how):
        self.say(text, **how)
        return self.rest()

    def leave(self):
        self._hive.tell(do="leave", name=self._name)
        self.next("left")
