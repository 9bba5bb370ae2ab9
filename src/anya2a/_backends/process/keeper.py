"""A script that stands between us and a program, and ends the program's whole tree when our socket closes.

The kernel closes that socket however we die, so no program outlives us. On Linux, the keeper adopts the tree's
orphans, so not even a daemon gets away. It starts once per program, so it imports little, and nothing of ours.
"""

import marshal
import os
import select
import signal
import sys
import time
from contextlib import suppress

#: Between SIGTERM and SIGKILL: time for a program to save its state, while a cancel stays prompt.
_GRACE_SECONDS = 2.0
_PR_SET_CHILD_SUBREAPER = 36  # From linux/prctl.h.


def supervise(control: int) -> None:
    """Read what to run from `control`, and write back its exit status, or why it did not start."""
    os.set_inheritable(control, False)
    for descriptor in set(map(int, os.listdir("/dev/fd"))) - {0, 1, 2, control}:
        with suppress(OSError):  # uvloop leaves us copies of the pipes, which would hide the program's end.
            os.close(descriptor)
    with open(control, "rb", closefd=False) as stream:
        path, command, env = marshal.load(stream)  # noqa: S302 - our parent wrote it.
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        program = os.posix_spawn(path, command, env, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except (OSError, ValueError) as error:
        for descriptor in (2, control):
            os.write(descriptor, f"{getattr(error, 'strerror', error)}\n".encode())
        return
    for pipe in (0, 1):  # So that each end sees the other close it.
        os.dup2(os.open(os.devnull, os.O_RDWR), pipe)
    try:
        while control not in select.select([control, signals], [], [])[0] and signal.SIGTERM not in os.read(
            signals, 512
        ):
            if (status := _reap().get(program)) is not None:
                os.write(control, b"%d\n" % os.waitstatus_to_exitcode(status))
    finally:
        _end(program)


def _reap() -> dict[int, int]:
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = child[1]
    return ended


def _end(program: int) -> None:
    tree = _tree(set())
    _signal({-program, *tree}, signal.SIGTERM)
    began = time.monotonic()
    # A process that we may not signal is given up on in the end.
    while tree and (waited := time.monotonic() - began) < 5 * _GRACE_SECONDS:
        if waited > _GRACE_SECONDS:
            _signal(tree, signal.SIGKILL)
        time.sleep(0.01 + waited / 10)
        _reap()
        tree = _tree(tree)
    _signal({-program}, signal.SIGKILL)


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _tree(known: set[int]) -> set[int]:
    """Our living descendants, with those in `known` that have lost their parent."""
    parents = _parents()
    tree = {os.getpid(), *known} & parents.keys()
    while more := {pid for pid, parent in parents.items() if parent in tree} - tree:
        tree |= more
    return tree - {os.getpid()}


def _parents() -> dict[int, int]:
    parents = {}
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
                parents[int(name)] = int(stat.read().rpartition(b")")[2].split()[1])
    else:
        import subprocess

        with subprocess.Popen(["/bin/ps", "-Ao", "pid=,ppid="], stdout=subprocess.PIPE) as ps:
            parents = {int(pid): int(parent) for pid, parent in map(bytes.split, ps.stdout or ()) if int(pid) != ps.pid}
    return parents


if __name__ == "__main__":
    supervise(int(sys.argv[1]))
