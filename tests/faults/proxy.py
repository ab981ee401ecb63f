"""A loopback proxy before a database server, for outages that leave the server alone."""

import socket
import threading
from contextlib import suppress
from typing import Self
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"postgres": 5432, "mysql": 3306}


class Proxy:
    """`url` reaches the same database as the URL that it was given."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._server = parts.hostname or "127.0.0.1", parts.port or _DEFAULT_PORTS[parts.scheme]
        self._listener = socket.create_server(("127.0.0.1", 0))
        port = self._listener.getsockname()[1]
        login = parts.netloc.rpartition("@")[0]
        self.url = parts._replace(netloc=f"{login}@127.0.0.1:{port}").geturl()
        self._lock = threading.Lock()
        self._sockets: set[socket.socket] = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._down = self._closed = False
        self._last_words: bytes | None = None
        self.refused = 0
        self.stalled = 0  # Messages that have been held up.
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Drop every connection. New ones work."""
        with self._lock:
            for end in self._sockets:
                _hang_up(end)

    def go_down(self) -> None:
        """Drop every connection, and each new one too."""
        self._down = True
        self.cut()

    def refuse(self, text: bytes) -> None:
        """Drop the connection that next sends this, and each new one, as at a connection limit."""
        self._last_words = text

    def stall(self) -> None:
        """Keep connections open and pass nothing on."""
        self._flowing.clear()

    def restore(self) -> None:
        self._down, self._last_words = False, None
        self._flowing.set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True
        self.go_down()
        self._flowing.set()

    def _accept(self) -> None:
        with self._listener:
            self._listener.settimeout(0.1)
            while not self._closed:
                with suppress(TimeoutError):
                    client, _ = self._listener.accept()
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, socket.socket() as server, suppress(OSError):
            with self._lock:
                if self._down:
                    self.refused += 1
                    return
                server.connect(self._server)
                self._sockets |= {client, server}
            answers = threading.Thread(target=self._pump, args=[server, client], daemon=True)
            answers.start()
            self._pump(client, server)
            answers.join()
            with self._lock:
                self._sockets -= {client, server}

    def _pump(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if self._last_words and self._last_words in data:
                    self._down = True
                    break
                self.stalled += not self._flowing.is_set()
                self._flowing.wait()
                target.sendall(data)
        _hang_up(source)
        _hang_up(target)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
