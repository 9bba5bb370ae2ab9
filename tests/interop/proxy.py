"""A loopback TCP proxy whose connections can be cut."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/"

    def forward_to(self, url):
        threading.Thread(target=self._accept, args=[urlsplit(url).port], daemon=True).start()

    def cut(self):
        """Break every connection. New ones are still taken."""
        while self._open:
            _shut(*self._open.pop(0))

    def _accept(self, port):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=[near, port], daemon=True).start()

    def _join(self, near, port):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", port)) as far:
            self._open.append((near, far))
            back = threading.Thread(target=_copy, args=[far, near], daemon=True)
            back.start()
            _copy(near, far)
            back.join()

    def __enter__(self):
        return self

    def __exit__(self, *exc):
        _shut(self._listener)
        self._listener.close()
        self.cut()


def _copy(source, sink):
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    _shut(source, sink)


def _shut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
