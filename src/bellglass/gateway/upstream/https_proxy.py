"""Reaching a real host through the proxy that the host's `HTTPS_PROXY` names."""

import re
from dataclasses import dataclass, field

from bellglass import hosts
from bellglass.gateway.stream import Stream
from bellglass.gateway.url_tokens import login_in

_LONGEST_ANSWER = 64 << 10


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    login: str = field(repr=False)

    async def tunnel(self, stream: Stream, host: str, port: int) -> None:
        """Turn a connection to the proxy into one to a host. No error quotes the proxy, which has seen the login."""
        where, login = hosts.join(host, port), self.login and f"Proxy-Authorization: {self.login}\r\n"
        await stream.write(f"CONNECT {where} HTTP/1.1\r\nHost: {where}\r\n{login}\r\n".encode())
        answer = await stream.peek(lambda seen: b"\r\n\r\n" in seen or len(seen) >= _LONGEST_ANSWER)
        status = re.match(rb"HTTP/1\.\d (\d{3})", answer)
        if not status or not status[1].startswith(b"2"):
            raise OSError(f"the proxy in HTTPS_PROXY answered {status[1].decode() if status else 'with no HTTP'}")
        stream.unread((await stream.read()).partition(b"\r\n\r\n")[2])


def proxy_for(host: str) -> Proxy | None:
    """Return the proxy for TLS to a host, minding `NO_PROXY`. Raises `OSError` if it is of a kind that is not used."""
    from urllib.request import getproxies, proxy_bypass

    url = getproxies().get("https")
    if not url or hosts.is_local(host) or proxy_bypass(host):
        return None
    url = url if "://" in url else f"http://{url}"
    server = hosts.server_of(url)
    if not server or server.scheme != "http":
        raise OSError("HTTPS_PROXY is not of the form http://HOST:PORT")
    return Proxy(server.host, server.port, login_in(url))
