"""A TCP relay that can lose its power: its connections then stay open, and carry nothing."""

import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    """Passes connections on to a port of this machine, from its own `port`."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self._target_port = target_port
        self._cut = threading.Event()
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def cut(self):
        self._cut.set()

    def restore(self):
        """New connections work. Those from before never do again."""
        self._cut = threading.Event()

    def finish_request(self, request, _):
        with socket.create_connection(("127.0.0.1", self._target_port)) as target:
            cut = self._cut
            threading.Thread(target=_copy, args=(request, target, cut), daemon=True).start()
            _copy(target, request, cut)
            if cut.is_set():
                self._closed.wait()

    def server_close(self):
        self._closed.set()
        self.shutdown()
        super().server_close()


def _copy(source, destination, cut):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if not cut.is_set():
                destination.sendall(data)
