"""A TCP relay on loopback, for a test or benchmark to watch, delay or cut a server's traffic."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from dev.local_servers import HOST


class Relay:
    """`watch` sees each piece that a client sends, before the server does."""

    def __init__(self, server_port: int, watch: Callable[[bytes], object]) -> None:
        self._server_port = server_port
        self._watch = watch
        self._sockets = {listener := socket.create_server((HOST, 0))}
        self.port = listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()

    def cut(self) -> None:
        """To a client, this is a server that has stopped."""
        self._close(*self._sockets)

    def _accept(self, listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                server = socket.create_connection((HOST, self._server_port))
                self._sockets |= {client, server}
                for ends in ((client, server, True), (server, client, False)):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source: socket.socket, sink: socket.socket, is_request: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if is_request:
                    self._watch(data)
                sink.sendall(data)
        self._close(source, sink)

    def _close(self, *sockets: socket.socket) -> None:
        for each in sockets:
            self._sockets.discard(each)
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
