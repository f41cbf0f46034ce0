"""Reading one of a server's lists to its end."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

MAX_ENTRIES = 1000
MAX_PAGES = 100


async def read_pages(
    timeout: float, problems: list[str], ask: Callable[..., Awaitable[Any]], field: str, optional: bool = True
) -> list[Any]:
    """Return `field` of every page, and add to `problems` if there were too many."""
    entries: list[Any] = []
    cursor = None
    for _ in range(MAX_PAGES):
        try:
            with anyio.fail_after(timeout):
                page = await ask(params=None if cursor is None else types.PaginatedRequestParams(cursor=cursor))
        except MCPError as error:
            # An empty cursor is a cursor. A server that means "no more" by it refuses it, or starts again.
            if cursor == "" and not isinstance(error, ConnectionClosedError):
                return entries
            if optional and error.code == types.METHOD_NOT_FOUND:
                return entries
            raise
        found = [entry for entry in getattr(page, field) if cursor != "" or entry not in entries]
        entries += found
        if len(entries) > MAX_ENTRIES:
            break
        if page.next_cursor is None or (page.next_cursor == cursor == "" and not found):
            return entries
        cursor = page.next_cursor
    what = field.replace("_", " ")
    problems.append(f"the server's list of {what} goes on past {MAX_ENTRIES} {what} or {MAX_PAGES} pages")
    return entries[:MAX_ENTRIES]
