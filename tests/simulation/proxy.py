"""A TCP proxy on loopback, in front of one daemon's port, that can cut or swallow what passes."""

import socket
import threading
from contextlib import suppress


class _Connection:
    def __init__(self, ends, is_swallowed):
        self.ends, self.is_swallowed = ends, is_swallowed

    def cut(self):
        for end in self.ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Proxy:
    def __init__(self, port):
        self.is_open = True  # false while the daemon is down, since its port could become another program's
        self.swallows_new = False
        self._port = port
        self._connections = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        _in_background(self._accept)

    def cut(self):
        for connection in self._connections.copy():
            connection.cut()

    def swallow(self):
        """The present connections are half-open from now on: neither side hears anything, even a close."""
        for connection in self._connections.copy():
            connection.is_swallowed = True

    def close(self):
        self.is_open = False
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._serve, self._listener.accept()[0])

    def _serve(self, near):
        with near, suppress(OSError):
            if self.is_open:
                with socket.create_connection(("127.0.0.1", self._port)) as far:
                    self._connections.add(connection := _Connection((near, far), self.swallows_new))
                    back = _in_background(_pump, connection, far, near)
                    _pump(connection, near, far)
                    back.join()
                    self._connections.remove(connection)


def _pump(connection, source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**18):
            if not connection.is_swallowed:
                target.sendall(data)
    if not connection.is_swallowed:
        connection.cut()


def _in_background(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread
