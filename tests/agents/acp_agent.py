"""A coding agent on the official ACP package. The first word of a message picks what it does."""

import asyncio
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_once")
]


def chunk(kind, text):
    return kind(content=schema.TextContentBlock(text=text), message_id="m")


class Scripted:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        if "RESUMES" in os.environ:
            return {"protocolVersion": 1, "agentCapabilities": {"sessionCapabilities": {"resume": {}}}}
        return acp.InitializeResponse(
            protocol_version=1, agent_capabilities=schema.AgentCapabilities(load_session=True)
        )

    async def new_session(self, cwd, **_):
        if "LOGGED_OUT" in os.environ:
            raise acp.RequestError.auth_required()
        (Path.home() / (session := uuid.uuid4().hex)).write_text("")
        return acp.NewSessionResponse(session_id=session)

    async def load_session(self, cwd, session_id, **_):
        assert "RESUMES" not in os.environ
        await self.say(session_id, "Replayed: " + (Path.home() / session_id).read_text())
        return acp.LoadSessionResponse()

    async def resume_session(self, session_id, cwd, **_):
        return schema.ResumeSessionResponse()

    async def say_late(self, session, gate):
        while not Path(gate).exists():
            await asyncio.sleep(0.02)
        await self.say(session, "A banner.")
        Path(f"{gate}.said").touch()

    async def say(self, session, text):
        await self.client.session_update(session_id=session, update=chunk(schema.AgentMessageChunk, text))

    async def prompt(self, prompt, session_id, **_):
        text, memory = prompt[0].text, Path.home() / session_id
        before = memory.read_text()
        memory.write_text(f"{before}{text};")
        await self.client.session_update(session_id=session_id, update=chunk(schema.AgentThoughtChunk, "A thought."))
        match text.split():
            case ["recall"]:
                await self.say(session_id, before)
            case ["pid"]:
                await self.say(session_id, str(os.getpid()))
            case ["env"]:
                await self.say(session_id, json.dumps(dict(os.environ)))
            case ["touch", *names]:
                for name in names:
                    await self.touch(session_id, name)
            case ["hold", gate]:
                await self.say(session_id, "Holding.")
                while not Path(gate).exists():
                    await asyncio.sleep(0.02)
            case ["relay", url]:
                command = [sys.executable, "-m", "anya2a", "send", url, text]
                await self.say(session_id, "+" + subprocess.run(command, stdout=-1, stderr=-2, text=True).stdout)
            case ["half"]:
                update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "a\ud83d b"}}
                notice = {"method": "session/update", "params": {"sessionId": session_id, "update": update}}
                os.write(1, json.dumps({"jsonrpc": "2.0", **notice}).encode() + b"\n")
            case ["late", gate]:
                self.late = asyncio.create_task(self.say_late(session_id, gate))
                await self.say(session_id, "On time.")
            case ["crash"]:
                sys.stderr.write("private detail\n")
                os._exit(1)
            case _:
                await self.say(session_id, text)
        usage = schema.Usage(input_tokens=3, output_tokens=4, total_tokens=7)
        return acp.PromptResponse(stop_reason="end_turn", usage=usage)

    async def touch(self, session, name):
        call = {"title": f"touch {name}", "kind": "execute", "raw_input": {"command": f"touch {name}"}}
        await self.client.session_update(session_id=session, update=schema.ToolCallStart(tool_call_id=name, **call))
        asked = schema.ToolCallUpdate(tool_call_id=name)
        answer = await self.client.request_permission(session_id=session, tool_call=asked, options=OPTIONS)
        if answer.outcome.option_id == "allow_once":
            Path(name).touch()
            await self.client.session_update(
                session_id=session, update=schema.ToolCallProgress(tool_call_id=name, status="completed")
            )
            await self.say(session, "Touched.")


asyncio.run(acp.run_agent(Scripted()))
