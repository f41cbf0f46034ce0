"""One file from the web, within the bounds on time and size."""

import hashlib
import ssl
import time
from pathlib import Path
from typing import NamedTuple

import httpx2

from bellglass import hosts
from bellglass.errors import BellglassError
from bellglass.gateway.upstream.connect import trust
from bellglass.subjects.sources import limits
from bellglass.subjects.sources.client import check_download
from bellglass.subjects.sources.tree import check_size

_SILENCE_SECONDS = 60


class Downloaded(NamedTuple):
    url: str
    """After redirects."""
    sha256: str


def download(url: str, file: Path, source: str, headers: dict[str, str], ca: str = "") -> Downloaded | None:
    """Return `None` if the server has no such file. No error quotes the URL, which may hold a token."""
    deadline, digest = time.monotonic() + limits.FETCH_SECONDS, hashlib.sha256()
    fix = "Check the address, your login and the network"
    try:
        with (
            httpx2.Client(verify=trust(ca), follow_redirects=True, timeout=_SILENCE_SECONDS) as client,
            client.stream("GET", url, headers=headers | {"accept-encoding": "identity"}) as response,
            file.open("wb") as opened,
        ):
            if response.status_code in (404, 410):
                return None
            if response.status_code != 200:
                raise BellglassError(f"Cannot fetch {source}: the server answered {response.status_code}", fix)
            for chunk in response.iter_bytes():
                opened.write(chunk)
                digest.update(chunk)
                check_size(source, 1, opened.tell())
                check_download(source, opened.tell(), deadline)
    except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError) as error:
        reason = hosts.origins_only(str(error)) or type(error).__name__
        raise BellglassError(f"Cannot fetch {source}: {reason}", fix) from None
    return Downloaded(str(response.url), digest.hexdigest())
