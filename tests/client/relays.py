"""A home whose socket leads to a real daemon's, and can lose an answer on the way back."""

import socket
import threading
from contextlib import suppress

from mailbox.home import Home


class Relay:
    def __init__(self, home, real_home):
        self.home, self._real = Home(home), Home(real_home)
        self.home.create()
        self._listener = socket.socket(socket.AF_UNIX)
        self.home.at_socket(self._listener.bind)
        self._listener.listen()
        self._losses = []
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_answer_to(self, op, then=lambda: None):
        """The daemon gets the next such request and answers it. `then` is called, and the client is cut off."""
        self._losses.append((f'"{op}"'.encode(), then))

    @property
    def has_lost_all(self):
        return not self._losses

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.socket(socket.AF_UNIX) as daemon:
            self._real.at_socket(daemon.connect)
            with client.makefile("rb") as requests, daemon.makefile("rb") as answers:
                for request in requests:
                    daemon.sendall(request)
                    answer = answers.readline()
                    if self._losses and self._losses[0][0] in request:
                        return self._losses.pop(0)[1]()
                    client.sendall(answer)
