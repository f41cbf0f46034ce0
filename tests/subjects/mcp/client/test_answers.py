import mcp_types as types
import pytest

from bellglass.subjects.mcp.client.answers import error_in


def is_error(text):
    return bool(error_in(types.CallToolResult(content=[types.TextContent(type="text", text=text)])))


@pytest.mark.parametrize(
    "text",
    [
        '{"status": "error", "message": "no such table"}',
        "Unable to fetch forecast data for this location.",
        "Weather API error: 401",
        "Search failed: timeout",
        "BRAVE_API_KEY environment variable is not set",
        "Invalid API key",
    ],
)
def test_text_that_reports_a_failure_is_an_error(text):
    assert is_error(text)


@pytest.mark.parametrize("text", ["No errors found", '{"status": "ok", "error": null}', "Passed: 3, failed: 0", "[]"])
def test_an_ordinary_answer_is_none(text):
    assert not is_error(text)
