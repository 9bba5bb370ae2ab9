"""A power cut, made from a program's system calls: its files as they were at their last flushes."""

import re
from dataclasses import dataclass

from tests.support.deployments import program

_CALLS = "write,writev,sendto,sendmsg,pwrite64,ftruncate,fsync,fdatasync"
_BEGUN = re.compile(rb"(\d+) +(\w+)\(\d+<([^>]*)>(.*)")
_RESUMED = re.compile(rb"(\d+) +<\.\.\. f(?:data)?sync resumed>.* = 0")
_LAST_NUMBER = re.compile(rb"(\d+)(?:\) += .*| <unfinished \.\.\.>)$")


@dataclass
class Cut:
    #: By name, the bytes that had been flushed.
    files: dict
    #: What the program has written to sockets and other files since the cut before this one.
    written: list

    def restore(self, folder):
        folder.mkdir()
        for name, content in self.files.items():
            (folder / name).write_bytes(content)


class Power:
    """Records a program that is run after `prefix`. The program stays our own child."""

    def __init__(self, trace, *names):
        self._trace, self._names = trace, names
        options = ["-Dfy", "-xx", "-s", "1000000", "--seccomp-bpf", "-e", f"trace={_CALLS}"]
        self.prefix = [program("strace"), *options, "-o", str(trace)]

    def cuts(self):
        """A cut just before each flush returns, which is when most can be lost, and one at the end."""
        cached, flushed, flushing, written = {name: bytearray() for name in self._names}, {}, {}, []
        for line in self._trace.read_bytes().splitlines():
            if begun := _BEGUN.match(line):
                thread, call, path, rest = begun.groups()
                name = path.decode("unicode_escape").rpartition("/")[2]
                if name not in cached:
                    written.append(_strings(rest))
                    continue
                if not call.endswith(b"sync"):
                    _change(cached[name], call, rest)
                    continue
                flushing[thread] = {name: bytes(cached[name])}
                if not rest.endswith(b"= 0"):
                    continue
            elif not (resumed := _RESUMED.match(line)) or (thread := resumed[1]) not in flushing:
                continue
            yield Cut(flushed, written)
            flushed, written = flushed | flushing.pop(thread), []
        yield Cut(flushed, written)


def _change(content, call, arguments):
    assert call in (b"pwrite64", b"ftruncate"), call
    offset, data = int(_LAST_NUMBER.search(arguments[-80:])[1]), _strings(arguments)
    content.extend(bytes(max(offset - len(content), 0)))
    content[offset : offset + len(data) if call == b"pwrite64" else None] = data


def _strings(arguments):
    return bytes.fromhex(b"".join(arguments.split(b'"')[1::2]).replace(b"\\x", b"").decode())
