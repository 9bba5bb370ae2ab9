"""Satellites on HiveMind's own client, of either generation. Usage: satellite.py PORT

Each line of stdin is a command in JSON. Each line of stdout that starts with a brace is something that one heard.
"""

import json
import os
import sys
import threading

from hivemind_bus_client.client import HiveMessageBusClient
from hivemind_bus_client.message import HiveMessage, HiveMessageType
from ovos_bus_client.message import Message
from ovos_bus_client.session import Session
from ovos_utils.fakebus import FakeBus

printing = threading.Lock()
clients = {}


def report(name, kind, data):
    with printing:
        os.write(1, f"\n{json.dumps({'name': name, 'kind': kind, 'data': data})}\n".encode())


def connect(name, key, password, session):
    bus = FakeBus(session=Session(session))
    client = HiveMessageBusClient(key, password, host="ws://127.0.0.1", port=int(sys.argv[1]), internal_bus=bus)

    def hear(message):
        report(name, message.msg_type, message.data)

    client.connect(bus)
    client.on(HiveMessageType.BUS, lambda message: hear(message.payload))
    client.on(HiveMessageType.QUERY, lambda message: hear(message.payload.payload))
    clients[name] = client
    report(name, "connected", {})


def say(name, data, topic, query):
    message = HiveMessage(HiveMessageType.BUS, Message(topic, data))
    clients[name].emit(HiveMessage(HiveMessageType.QUERY, message) if query else message)


def leave(name):
    clients.pop(name).close()
    report(name, "left", {})


for line in sys.stdin:
    command = json.loads(line)
    {"connect": connect, "say": say, "leave": leave}[command.pop("do")](**command)
os._exit(0)
