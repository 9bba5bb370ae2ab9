"""Functions and commands as agents."""

import asyncio
import functools
import sys
import threading

import psutil
import pytest

import anya2a
from anya2a import AgentError, DataPart, FilePart, Message, TextPart, UsageError
from anya2a._hub.scheduler import Options
from anya2a._model.answer import reply_of
from anya2a._model.task import ArtifactUpdate
from anya2a._wiring.hub import open_hub
from tests.agents.samples import plain
from tests.support.hubs import function, say, tasks_of, until


async def outcome(tmp_path, work):
    async with open_hub(tmp_path / "log.db", [function(work)], Options(recover=False)) as hub:
        return await tasks_of(hub, "a").send(say("hi"))


async def writes_then_returns(turn):
    await turn.write("Hello, ")
    return turn.text


async def yields(turn):
    yield "Hello, "
    yield turn.text


def yields_in_a_thread(turn):
    yield "Hello, "
    yield turn.text


class Callable:
    async def __call__(self, turn):
        return "Hello, hi"


@pytest.mark.parametrize(
    "work",
    [
        writes_then_returns,
        yields,
        yields_in_a_thread,
        Callable(),
        functools.partial(yields),
        lambda turn: writes_then_returns(turn),
    ],
)
async def test_each_sort_of_function_is_an_agent(tmp_path, work):
    reply = reply_of(await outcome(tmp_path, work))
    assert (reply.state, reply.text, len(reply.artifacts)) == ("completed", "Hello, hi", 1)


async def test_a_plain_def_runs_in_a_thread(tmp_path):
    assert reply_of(await outcome(tmp_path, plain)).text == "from a thread"
    assert reply_of(await outcome(tmp_path, lambda turn: threading.current_thread().name)).text == "anya2a-agent"


@pytest.mark.parametrize(
    ("value", "part"),
    [({"a": 1}, DataPart({"a": 1})), (b"x", FilePart(b"x")), (42, TextPart("42")), ([1], DataPart([1]))],
)
async def test_what_a_function_may_return(tmp_path, value, part):
    assert (await outcome(tmp_path, lambda turn: value)).artifacts[0].parts == (part,)


@pytest.mark.parametrize("several", [list, tuple])
async def test_a_function_may_return_several_parts_and_paths(tmp_path, several):
    (tmp_path / "b.txt").write_text("b")
    task = await outcome(tmp_path, lambda turn: several(["files:", FilePart(b"a"), tmp_path / "b.txt"]))
    parts = [part for artifact in task.artifacts for part in artifact.parts if part != TextPart("")]
    assert parts == [TextPart("files:"), FilePart(b"a"), FilePart(b"b", None, "text/plain", "b.txt")]


async def test_a_functions_own_failed_call_is_not_blamed_on_reaching_it(tmp_path, caplog):
    def caller(turn):
        raise anya2a.Unreachable("the weather agent is down")

    assert "failed with an error" in reply_of(await outcome(tmp_path, caller)).reason
    assert "weather agent is down" in caplog.text


async def test_a_returned_message_is_the_whole_reply(tmp_path):
    reply = await outcome(tmp_path, lambda turn: Message((TextPart("just this"),)))
    assert (type(reply), reply.text, reply.task_id) == (Message, "just this", None)


async def cancels_itself(turn):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "work", [lambda turn: 1 / 0, lambda turn: sys.exit(3), lambda turn: next(iter(())), cancels_itself]
)
async def test_whatever_a_function_raises_fails_only_its_task(tmp_path, work):
    assert (await outcome(tmp_path, work)).status.state == "failed"


@pytest.mark.parametrize(
    "work",
    [
        lambda turn: object(),
        lambda turn: {"a": object()},
        lambda turn: TextPart(5),
        lambda turn: turn.status("done"),
        lambda turn: turn.emit("text"),
    ],
)
async def test_what_cannot_be_stored_fails_the_task_and_leaves_it_readable(tmp_path, work):
    async with open_hub(tmp_path / "log.db", [function(work)], Options(recover=False)) as hub:
        tasks = tasks_of(hub, "a", outside=True)
        task = await tasks.send(say("hi"))
        assert task.status.state == (await tasks.get(task.id)).status.state == "failed"


async def test_a_function_that_ignores_cancel_cannot_keep_its_task(tmp_path):
    refused = asyncio.Event()

    async def stubborn(turn):
        await turn.write("here")
        try:
            await asyncio.Future()
        except asyncio.CancelledError:
            with pytest.raises(anya2a.Error):
                await turn.write("more")
            refused.set()

    async with open_hub(tmp_path / "log.db", [function(stubborn)], Options(recover=False)) as hub:
        tasks = tasks_of(hub, "a")
        async for event in tasks.stream(say("hi")):
            if isinstance(event, ArtifactUpdate) and not event.last_chunk:
                task = await tasks.cancel(event.task_id)
    assert (task.status.state, task.artifacts[0].text, refused.is_set()) == ("canceled", "here", True)


def command(tmp_path, *words, **options):
    provider = {"type": "command", "name": "c", "command": list(words), **options}
    return anya2a.connect("c", config={"providers": [provider]}, db=tmp_path / "log.db")


def python(tmp_path, code, **options):
    return command(tmp_path, sys.executable, "-uc", code, **options)


@pytest.mark.process
async def test_a_message_is_only_ever_stdin(tmp_path):
    text = "--help; touch made $(touch made) `touch made`\r\n" + "é" * 200_000
    async with command(tmp_path, "cat") as agent:
        assert (await agent.ask(text)).text == text
        assert (await agent.ask("n:", {"n": 1})).text == 'n:\n{"n":1}'
        with pytest.raises(AgentError, match="not files"):
            await agent.ask(b"file")
    assert not (tmp_path / "made").exists()


@pytest.mark.process
async def test_a_command_gets_its_folder_and_variables_and_need_not_read(tmp_path):
    (tmp_path / "sub").mkdir()
    code = "import os, sys; sys.stdout.buffer.write(f'{os.listdir()} {os.environ[\"A\"]} '.encode() + b'\\xff')"
    async with python(tmp_path, code, cwd="sub", env={"A": "b"}) as agent:
        assert (await agent.ask("x" * 1_000_000)).text == "[] b \ufffd"


@pytest.mark.process
async def test_a_failing_command_keeps_its_output_and_logs_its_stderr(tmp_path, caplog):
    async with python(tmp_path, "import sys; print('partial'); sys.exit('private detail')") as agent:
        reply = await agent.ask("go")
    assert (reply.state, reply.text, reply.reason) == ("failed", "partial\n", "The command exited with status 1.")
    assert "private detail" in caplog.text


@pytest.mark.process
async def test_output_streams_and_cancel_ends_the_whole_tree(tmp_path):
    code = "import os, subprocess; child = subprocess.Popen(['sleep', '600'])\n"
    code += "os.write(1, b'%d %d' % (os.getpid(), child.pid)); child.wait()"
    async with python(tmp_path, code) as agent:
        async for event in agent.stream("go"):
            if event.text:
                processes = [psutil.Process(int(pid)) for pid in event.text.split()]
                assert (await agent.cancel(event.task_id)).state == "canceled"

    async def gone():
        return not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)

    assert await until(gone)


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(UsageError, match="no-such-program: it is not installed"):
        await command(tmp_path, "no-such-program").ask("go")
