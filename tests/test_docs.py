import re
from pathlib import Path

import click
import pytest

from bellglass.cli.main import bellglass

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings}, link


def command_line(command=bellglass, path="bellglass"):
    yield path
    yield from (
        f"{path} {name}"
        for option in command.params
        for name in (*option.opts, *option.secondary_opts)
        if name[0] == "-"
    )
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_line(command.get_command(context, name), f"{path} {name}")


def test_commands_use_only_flags_and_examples_that_exist():
    known = set(command_line())
    commands = {name for name in known if " -" not in name}
    lines = [
        line for page in PAGES for line in re.findall(r"^(?:\$ )?(bellglass [a-z].*)", page.read_text(), re.MULTILINE)
    ]
    assert len(lines) > 30
    for line in lines:
        words = re.split(" -- | # ", line)[0].split()
        command = max((" ".join(words[:length]) for length in (2, 3) if " ".join(words[:length]) in commands), key=len)
        flags = {f"{command} {word}" for word in words if word.startswith("--")}
        assert flags - known <= {f"{command} --help"}, line
        assert all((ROOT / name).exists() for name in re.findall(r"examples/[\w./-]+", line)), line


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
