"""Serves a review on this machine alone, until it is interrupted."""

import secrets
import signal
import socket
from contextlib import suppress

import uvicorn

from insugen.errors import UsageError
from insugen.review.guard import HOST, Guard
from insugen.review.opening import Review
from insugen.review.routes import application


class Server:
    """Listens from the moment it is made, so its address may be opened before `serve` is called."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((HOST, port))
        except OSError as error:
            cause = error.strerror.partition(" (")[0] if error.strerror else error
            raise UsageError(f"--port {port}: {cause}. Choose another, or leave it out.") from None
        # Otherwise each answer's body waits 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self.address = f"http://{HOST}:{self._port}/{self._token}/"
        self._server: uvicorn.Server | None = None

    def close(self) -> None:
        self._socket.close()

    def serve(self, review: Review) -> None:
        app = Guard(application(review, self._token), self._port, self._token)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", proxy_headers=False, server_header=False
        )
        self._server = uvicorn.Server(config)
        # A plain `kill` then ends the review as Ctrl-C does, with the label files written.
        with suppress(ValueError):  # only the main thread has signals
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])

    def stop(self) -> None:
        """From another thread."""
        if self._server:
            self._server.should_exit = True
