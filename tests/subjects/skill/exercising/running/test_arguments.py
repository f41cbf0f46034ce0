import pytest

from bellglass.subjects.skill.exercising.running.arguments import from_usage


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("usage: a.py [-h] --csv CSV [--top N]\n            output_dir\na.py: error", ["--csv input.csv output-dir"]),
        ("Usage: python a.py <input.pdf> <page number>", ["input.pdf 1"]),
        ("Usage: a.py [input pdf] [output json]", ["input.pdf output.json"]),
        ("usage: a.py [-h] {add,sync} ...", ["add", "sync"]),
        ("Usage: a.sh start|stop FILE", ["start input.txt", "stop input.txt"]),
        ("usage: a.py (--url URL | --file F)", ["--url https://example.com/", "--file sample"]),
        ("Usage: a.py [OPTIONS]\nError: Missing option '--count'.", ["--count 1"]),
        ("Usage:\n  a.sh list  # all\n  a.sh show <file>", ["list", "show input.txt"]),
        ("Usage: a.py COMMAND\n\nCommands:\n  add   Add one\n        more\n  sync  Send", ["add", "sync"]),
        ("usage: a.py [-h]", []),
        ("no such file", []),
    ],
)
def test_arguments_follow_the_usage_message(message, arguments):
    assert [" ".join(found) for found in from_usage(message)] == arguments
