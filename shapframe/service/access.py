"""Who is answered: the checks of a request's address, Host header and token."""

import re
from base64 import b64decode
from collections.abc import Collection
from fnmatch import fnmatchcase
from hmac import compare_digest
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from shapframe.core.columns import name_list

_HOST = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+?)\.?)(?::\d*)?")
_ASK_FOR_TOKEN = {"WWW-Authenticate": 'Basic realm="The token is the password"'}


class Access:
    """The rules. `app` documents the arguments."""

    def __init__(self, token: str | Literal[False] | None, hosts: Collection[str]) -> None:
        is_token = isinstance(token, str) and re.fullmatch(r"[!-~]+", token)
        if not (is_token or token is None or token is False):
            raise ValueError("The token must be ASCII text without spaces, and not empty.")
        self.token = token
        self._hosts = ["localhost", *(_name(str(host)) or str(host) for host in name_list(hosts))]

    def check(self, scope: Scope) -> None:
        """Raise the answer to a request that is refused."""
        headers, (server, _) = Headers(scope=scope), scope.get("server") or ("", None)
        if self.token is None and (own := _address(server)) and not own.is_loopback:
            raise HTTPException(403, "Without a token, this service answers only on loopback.")
        if not self._is_ours(_name(headers.get("host", "")), server):
            raise HTTPException(
                400,
                "The Host header is not a name of this service. Its owner can add the name with "
                "--allow-host, or with hosts=.",
            )
        given = _token(headers.get("authorization", ""))
        if self.token and not compare_digest(given, self.token.encode()):
            raise HTTPException(
                401,
                "This service needs its token: send 'Authorization: Bearer TOKEN' or, in a "
                "browser, give it as the password.",
                _ASK_FOR_TOKEN,
            )

    def _is_ours(self, host: str, server: str) -> bool:
        """A web page can point its own name at this machine, and then read what is served."""
        if (address := _address(host)) and (address.is_loopback or address == _address(server)):
            return True
        # A test client has no socket, and gives the server a name of one word in place of one.
        is_in_process = host == server and host.isalpha()
        return is_in_process or any(fnmatchcase(host, name.lower()) for name in self._hosts)


def _name(host: str) -> str:
    """The name or the address in a Host header, without the port. It is empty if malformed."""
    match = _HOST.fullmatch(host.lower())
    return (match[1] or match[2]) if match else ""


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _token(authorization: str) -> bytes:
    """A bearer token, or the password of basic authentication."""
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
