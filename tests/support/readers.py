"""One turn's answer as each front gives it. Each reader calls `begun()` whenever it has some of the text."""

import json
import re
import subprocess
from contextlib import closing

import anya2a
from tests.support.caller import Caller, Outcome, open_url
from tests.support.fronts import chat, mcp_call
from tests.support.processes import ANYA2A, scratch_env


def _python(url, text, begun):
    with anya2a.connect_sync(url) as agent:
        stream, held, printed = agent.stream(text), "", ""
        for event in stream:
            held, printed = event.text if event.replaces else held + event.text, printed + event.unsaid
            if event.text:
                begun()
    assert (stream.reply.state, stream.reply.text) == ("completed", held)
    return held, printed


def python(url, gateway, agent, text, begun):
    return _python(url, text, begun)[0]


def python_printed(url, gateway, agent, text, begun):
    return _python(url, text, begun)[1]


def python_relayed(url, gateway, agent, text, begun):
    return _python(gateway.base(agent), text, begun)[0]


def cli(url, gateway, agent, text, begun):
    home, pipe = gateway.cwd, subprocess.PIPE
    with subprocess.Popen([*ANYA2A, "send", url, text], stdout=pipe, cwd=home, env=scratch_env(home)) as process:
        printed = process.stdout.read(1)
        begun()
        printed += process.stdout.read()
    assert process.returncode == 0
    return printed.decode()


def a2a(url, gateway, agent, text, begun):
    """The artifacts as a caller folds them from a stream, which must be those of the stored task."""
    caller, task = Caller(gateway.base(agent), "1.0"), Outcome()
    for event in caller.stream(text):
        task.add(event)
        if task.text:
            begun()
    assert (task.state, task.text) == ("completed", caller.get(task.id).text)
    stored = caller._call("get", {"id": task.id}).get("artifacts", ())
    texts = ([part["text"] for part in each["parts"] if "metadata" not in part] for each in stored)
    return "\n".join(filter(None, map("".join, texts))) or task.say


def mcp(url, gateway, agent, text, begun):
    """What a model reads that follows each result's advice."""
    result, read = mcp_call(gateway, None, "send_message", {"agent_id": agent, "message": text}), ""
    while True:
        shown, _, ending = f"\n\n{result['content'][0]['text']}".rpartition("\n\n[")
        read += shown[2:]
        if ending.startswith("completed]"):
            return read
        if read:
            begun()
        task, offset = re.search(r'get_task with task_id="(.+)" and offset=(\d+)', ending).groups()
        result = mcp_call(gateway, None, "get_task", {"task_id": task, "offset": int(offset)})


def chat_whole(url, gateway, agent, text, begun):
    return chat(gateway, agent, None, text).text


def chat_streamed(url, gateway, agent, text, begun):
    body = {"model": agent, "messages": [{"role": "user", "content": text}], "stream": True}
    connection, response = open_url(f"{gateway.url}v1/chat/completions", "POST", body)
    read = ""
    with closing(connection):
        for line in response:
            if line.startswith(b"data: {"):
                read += json.loads(line[6:])["choices"][0]["delta"].get("content", "")
            if read:
                begun()
    return read
