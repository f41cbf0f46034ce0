"""Reaching a real host through the proxy that the host's `HTTPS_PROXY` names."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from bellglass.capture.addresses import endpoint, is_own
from bellglass.gateway.stream import Stream

_LONGEST_ANSWER = 64 << 10


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    login: bytes = field(repr=False)
    """A whole header line, or nothing."""

    async def tunnel(self, stream: Stream, host: str, port: int) -> None:
        """Turn a connection to the proxy into one to a host. No error quotes the proxy, which has seen the login."""
        where = endpoint(host, port).encode()
        await stream.write(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (where, where, self.login))
        answer = b""
        while b"\r\n\r\n" not in answer and len(answer) < _LONGEST_ANSWER and (data := await stream.read()):
            answer += data
        status = re.match(rb"HTTP/1\.\d (\d{3})", answer)
        if not status or not status[1].startswith(b"2"):
            raise OSError(f"the proxy in HTTPS_PROXY answered {status[1].decode() if status else 'with no HTTP'}")
        stream.unread(answer.partition(b"\r\n\r\n")[2])


def proxy_for(host: str) -> Proxy | None:
    """Return the proxy for TLS to a host, minding `NO_PROXY`. Raises `OSError` if it is of a kind that is not used."""
    from urllib.request import getproxies, proxy_bypass

    url = getproxies().get("https")
    if not url or host == "localhost" or is_own(host) or proxy_bypass(host):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        pair = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
        login = b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(pair) if parts.username else b""
        return Proxy(parts.hostname, parts.port or 80, login)
    except ValueError:
        raise OSError("HTTPS_PROXY is not of the form http://HOST:PORT") from None
