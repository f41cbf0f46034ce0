"""The text section of a record that vetted an MCP server."""

from collections import Counter

from bellglass.record.record import Record
from bellglass.record.sections.mcp import McpSection, tool_span
from bellglass.report.terminal import printable


def lines(record: Record) -> list[str]:
    section = McpSection.of(record)
    if section is None:
        return []
    title = f"MCP server {printable(section.name, 80)}"
    if section.remote and section.listings:
        offers = [*section.tools, *section.others]
        return [f"{title} (remote): listed, and nothing called", *(f"  {printable(name, 80)}" for name in offers)]
    if (section.only_read or section.remote) and not section.listings:
        return [f"{title}: {'not listed' if section.remote else 'not started'}"]
    if not section.listings:
        return [f"{title}: no tools were listed"]
    names = {tool_span(name): name for name in section.tools} | {span: span for span in section.others}
    errors, answered = section.refusals, section.answered
    called = {call.span for call in section.calls}
    kinds = Counter(span.partition(" ")[0] for span in names) or {"tool": 0}
    done = Counter(span.partition(" ")[0] for span in answered)
    counts = ", ".join(f"{done[kind]} of {count} {kind}s" for kind, count in kinds.items())
    result = [f"{title} ({section.transport}, protocol {printable(section.protocol, 20)}): {counts} answered"]
    width = min(max(map(len, names.values()), default=0), 40)
    for span, name in names.items():
        if span in errors:
            status = f"only errors: {printable(errors[span], 100)}"
        else:
            status = "answered" if span in answered else "gave no answer" if span in called else "not called"
        result.append(f"  {printable(name, 80):{width}}  {status}")
    if errors:
        result.append("  Give arguments that work with --call NAME=JSON or --arguments FILE.")
    return result
