"""Run an application under uvicorn until a signal stops it."""

import logging
import signal
import socket
import warnings
from ipaddress import ip_address
from typing import Any

from shapframe.errors import import_extra, require_count


def listen(host: str, port: int, has_token: bool) -> socket.socket:
    """A listening socket. Any address but this machine's loopback is refused without a token."""
    require_count("The port", port, 0, 65_535)
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        if not (has_token or ip_address(address[0]).is_loopback):
            raise ValueError(
                f"Other machines can reach {host}, so it needs a token. Set SHAPFRAME_TOKEN to a "
                "long random text, or pass --token."
            )
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    # Without it, an answer's body waits 40 ms for the client to acknowledge the headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def run(application: Any, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in flight."""
    uvicorn = import_extra("uvicorn", "serve")
    # uvicorn's own log of requests would hold their queries.
    quiet = {"access_log": False, "log_config": None, "server_header": False}
    server = uvicorn.Server(uvicorn.Config(application, ws="none", lifespan="off", **quiet))
    logging.basicConfig(format="%(asctime)s %(message)s")
    log = logging.getLogger("shapframe.service")
    log.setLevel(logging.INFO)
    # uvicorn raises the signal again once it has stopped, which would end the process by force.
    previous = signal.signal(signal.SIGTERM, server.handle_exit)
    host, port = listener.getsockname()[:2]
    print(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/", flush=True)
    try:
        with warnings.catch_warnings():  # A library's warning may quote a record.
            warnings.showwarning = lambda _, kind, file, line, *rest: log.warning(
                "%s at %s, line %d", kind.__name__, file, line
            )
            server.run([listener])
    finally:
        signal.signal(signal.SIGTERM, previous)
