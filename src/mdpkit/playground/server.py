"""Serve the playground on loopback until Ctrl-C."""

import socket
from collections.abc import Callable
from contextlib import suppress

import uvicorn

from mdpkit.errors import ModelError
from mdpkit.playground.app import create_app
from mdpkit.playground.catalogue import Catalogue
from mdpkit.playground.warming import Warmer

HOST = "127.0.0.1"
USUAL_PORT = 8737  # the same for everyone, so that links can be passed on


def serve(catalogue: Catalogue, port: int | None, announce: Callable[[str], object]) -> None:
    """With no `port`, the usual one, or any free one if that is taken. `announce` is told the address."""
    warmer = Warmer()
    config = uvicorn.Config(
        create_app(catalogue, warmer),
        log_level="warning",
        ws="none",
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    with _listener(port) as listener, suppress(KeyboardInterrupt):
        # Without this, a small answer can wait 40 ms for the acknowledgement of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{HOST}:{listener.getsockname()[1]}/")
        try:
            warmer.start()
            uvicorn.Server(config).run([listener])
        finally:
            warmer.stop()


def _listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listener(0)
        raise ModelError(f"cannot listen on port {port}: {error}; choose another, or 0 for any") from None
