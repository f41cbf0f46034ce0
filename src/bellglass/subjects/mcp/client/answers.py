"""Whether an answer shows that a call got anywhere."""

import re

import mcp_types as types

# Many servers catch an exception and return its text as an ordinary result.
_ERROR_TEXT = re.compile(
    r"\W{0,4}(\w*(Error|Exception)\b[ :(]|(?i:error)[:!]|Traceback \(|(Failed|Unable) to "
    r"|An (unexpected )?error occurred"
    r"|Unauthorized|(Invalid|Missing) (API key|credentials|token)|(\w+ ){1,3}(?i:error|failed):"
    r"|(\w+ ){1,4}(is )?not (set|configured)\b)"
    r"""|\s*\{\s*("\w+":\s*[^,{}\[\]]{1,40},\s*){0,2}"""
    r"""("error":\s*("[^"]|\{\s*"|true)|"(success|ok)":\s*false|"status":\s*"error")"""
)


def describe(error: object) -> str:
    return " ".join(str(error)[:300].split()) or type(error).__name__


def error_in(result: object) -> str:
    """Return the message of an answer that is an error, and otherwise nothing."""
    if isinstance(result, types.InputRequiredResult):
        return "it asks the user for more input"
    if not isinstance(result, types.CallToolResult):
        return ""
    text = " ".join(block.text for block in result.content if isinstance(block, types.TextContent))
    return describe(text.strip() or "no message") if result.is_error or _ERROR_TEXT.match(text[:300]) else ""
