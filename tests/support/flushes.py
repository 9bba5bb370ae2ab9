"""A program's flushes of its log, as strace sees them."""

import re

from tests.support.deployments import program


class Flushes:
    """Counts the flushes of a program that is run after `prefix`. The program stays our own child."""

    def __init__(self, trace):
        self._trace = trace
        self.prefix = [program("strace"), "-Dfy", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(trace)]

    @property
    def count(self):
        return len(re.findall(r"sync\(\d+<[^>]*log\.db", self._trace.read_text()))

    def during(self, call, *arguments, **keywords):
        before = self.count
        result = call(*arguments, **keywords)
        assert self.count > before, f"nothing was flushed for {arguments}"
        return result
