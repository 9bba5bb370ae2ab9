"""The agent plugin for hivemind-core 4 and 5. Only HiveMind imports this module.

The hub calls in on its network thread, so an utterance is handed to a loop of our own at once. Its answer goes to the
connection that it came from, and to no other.
"""

import asyncio
import hashlib
import logging
import queue
import threading
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from typing import Any

from hivemind_bus_client.message import HiveMessage, HiveMessageType
from hivemind_plugin_manager.protocols import AgentProtocol, ClientCallbacks
from ovos_bus_client.message import Message
from ovos_config import Configuration
from ovos_utils.fakebus import FakeBus
from ovos_utils.log import LOG

from anya2a._api.loop import BackgroundLoop
from anya2a._fronts.voice.voice import Speech, Utterance
from anya2a._wiring.voice import voice_for

logger = logging.getLogger("anya2a")

_FORMER_NAME = "hivemind-a2a-agent-plugin"
_UTTERANCE_TOPICS = ("recognizer_loop:utterance", "ovos.utterance.handle")


class Anya2aAgent(AgentProtocol):  # type: ignore[misc]
    def __init__(self, config: Any = None, bus: Any = None, **others: Any) -> None:
        super().__init__(config=config, bus=bus or FakeBus(), **others)
        self.callbacks = ClientCallbacks(on_connect=self._connected, on_disconnect=self._disconnected)
        logger.addHandler(_TO_HUB_LOG)
        logger.propagate = False
        ovos = Configuration().get("hivemind")
        self._voice = voice_for(config or _former_block(), ovos.get("a2a_agent") if isinstance(ovos, dict) else None)
        self._satellites: dict[int, str] = {}  # Who each open connection is, by its id().
        self._sender = threading.local()
        self._loop = BackgroundLoop(self._voice.aclose)
        self._loop.start(self._voice.open())
        # Hub 5 raises an utterance under both of its topics, but only once under this one.
        self.bus.on("message", self._on_bus)

    def get_bus(self, client: Any = None) -> Any:
        """The hub calls this just before it emits a client's message, on the same thread."""
        self._sender.client = client
        return self.bus

    def answer_query(self, utterance: str, lang: str, client: Any = None) -> Iterator[str | None]:
        """Hub 5 answers a QUERY from this, on a thread of its pool."""
        said: queue.SimpleQueue[Speech | None] = queue.SimpleQueue()

        async def say(speech: Speech | None) -> None:
            said.put(speech)

        session = client and (client.sess.session_id if client.is_admin else client.layer1_session_id)
        self._loop.start(self._voice.answer(self._utterance(utterance, lang, client, session), say))
        yield from (speech.text for speech in iter(said.get, None))
        yield None

    def natural_language_query(self, utterance: str, lang: str) -> Iterator[str | None]:
        return self.answer_query(utterance, lang)

    def _connected(self, client: Any) -> None:
        # Hub 4 does not ask its plugin for the bus. It names only the sender's peer, which two connections can share.
        if not hasattr(AgentProtocol, "get_bus"):
            self.hm_protocol.get_bus = self.get_bus
        # A satellite that reconnects is known again by its key, unless another one is using that key.
        key_in_use = client.key in list(self._satellites.values())
        self._satellites[id(client)] = uuid.uuid4().hex if key_in_use else client.key

    def _disconnected(self, client: Any) -> None:
        self._satellites.pop(id(client), None)

    def _utterance(self, text: object, lang: object, client: Any, session: object) -> Utterance:
        text, lang = (each if isinstance(each, str) else "" for each in (text, lang))
        if client is None:
            return Utterance(text, lang, uuid.uuid4().hex, None)
        who = self._satellites.get(id(client)) or (client.peer, id(client)), getattr(client, "site_id", None)
        satellite = hashlib.sha256(ascii(who).encode()).hexdigest()[:32]
        # Hub 5 puts a prefix on the session, which is the same for connections that share a key.
        is_default = not session or str(session).rpartition(":")[2] == "default"
        return Utterance(text, lang, satellite, f"default-{satellite}" if is_default else str(session))

    def _on_bus(self, serialized: str) -> None:
        client = vars(self._sender).pop("client", None)
        message = Message.deserialize(serialized)
        if message.msg_type not in _UTTERANCE_TOPICS:
            return
        peer, session = message.context.get("source"), message.context.get("session") or {}
        if (client := client if client and client.peer == peer else self.clients.get(peer)) is None:
            return
        texts = message.data.get("utterances")  # The recogniser's guesses, best first.
        lang = message.data.get("lang") or message.context.get("lang") or session.get("lang")
        text = texts[0] if texts and isinstance(texts, list) else texts
        heard = self._utterance(text, lang, client, session.get("session_id"))
        self._loop.start(self._voice.answer(heard, _Speaker(client, message, heard.lang).say))


class _Speaker:
    """Sends one answer to its satellite."""

    def __init__(self, client: Any, asked: Any, lang: str) -> None:
        self._client, self._asked, self._lang = client, asked, lang
        self._gone = False
        self._network: asyncio.AbstractEventLoop | None = None
        with suppress(RuntimeError):
            self._network = asyncio.get_running_loop()

    async def say(self, speech: Speech | None) -> None:
        """Hub 4 writes its sockets with no lock, so this goes through its own loop, one sentence at a time."""
        if self._gone:
            return
        try:
            network = self._network or asyncio.get_running_loop()
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._send(speech), network))
        except Exception as error:  # Each transport has its own for a closed connection.
            self._gone = True
            logger.warning("%s left before the end of its answer: %r", self._client.peer, error)

    async def _send(self, speech: Speech | None) -> None:
        lang = {"lang": self._lang} if self._lang else {}
        data = {"utterance": speech.text, "expect_response": speech.listen, **lang} if speech else {}
        reply = self._asked.reply("speak" if speech else "ovos.utterance.handled", data)
        self._client.send(HiveMessage(HiveMessageType.BUS, payload=reply))


class _ToHubLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (LOG.error if record.levelno >= logging.ERROR else LOG.warning)("%s", self.format(record))


_TO_HUB_LOG = _ToHubLog(logging.WARNING)


def _former_block() -> object:
    """The hub passes only the block that has the module's name, and a user may have changed the name alone."""
    try:
        from hivemind_core.config import get_server_config
    except ImportError:
        return None
    return get_server_config()["agent_protocol"].get(_FORMER_NAME)


def __getattr__(name: str) -> Any:
    """`FormerAgent` is registered under the former plugin's name, and gives way to that plugin if it is installed."""
    if name != "FormerAgent":
        raise AttributeError(name)
    named = entry_points(group="hivemind.agent.protocol", name=_FORMER_NAME)
    return next((each.load() for each in named if each.module != __name__), Anya2aAgent)
