import copy

import pytest

from bellglass.errors import BellglassError
from bellglass.spec.spec import Limits, Spec
from bellglass.spec.specfile import load_spec, with_flags
from bellglass.spec.validation import validate

TEXT = 'command = ["echo", "café"]\nworkspace = "mon dossier é"\n\n[limits]\ntimeout = 5\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "s.toml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    spec = load_spec(tmp_path / "s.toml")
    assert (spec.command, spec.workspace, spec.limits.timeout) == (("echo", "café"), f"{tmp_path}/mon dossier é", 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\ncomand = ["x"]', "line 2: unknown key `comand`. Did you mean `command`?"),
        ("[limits]\nTimeout = 1", "line 2: unknown key `Timeout` in `limits`. Did you mean `timeout`?"),
        ('network = "off"', "line 1: `off` is not allowed in `network`. Use one of: none, open, sinkhole"),
        ('command = "ls -l"', "line 1: expected `array`, got `str` in `command`"),
        ("[limits]\ntimeout = 0", "line 2: expected `float` > 0.0 in `limits.timeout`"),
        ("```toml\nbait = true\n```", "Remove the lines of backticks"),
        ("command = [", "is not valid TOML"),
        ("bait\u00a0= true", "line 1, column 5). The character there is U+00A0 NO-BREAK SPACE"),
        ("prompt = \u201cgo\u201d", "U+201C LEFT DOUBLE QUOTATION MARK"),
        ('[limits]\ntimeout = "soon"', "line 2: expected `float`, got `str`"),
        ('workspace = ""', "`workspace` is an empty path"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_an_error_names_file_line_and_cause(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(BellglassError) as raised:
        load_spec(tmp_path / "s.toml")
    assert "s.toml" in str(raised.value)
    assert message in str(raised.value)


def test_flags_are_laid_over_the_file():
    spec = Spec(command=("a",), allow_hosts=("one",), env={"A": "1"}, network="none")
    flags = {"command": ("b",), "allow_hosts": ("two",), "env": {"B": "2"}, "network": None, "limits": {"timeout": 9}}
    merged = with_flags(spec, flags)
    assert (merged.command, merged.allow_hosts, merged.env) == (("b",), ("one", "two"), {"A": "1", "B": "2"})
    assert (merged.network, merged.limits.timeout) == ("none", 9)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tools": ("/",)}, "secrets and sockets"),
        ({"tools": ("/etc",)}, "secrets and sockets"),
        ({"workspace": "/no/such"}, "does not exist"),
        ({"workdir": "/usr/src"}, "system's files"),
        ({"allow_hosts": ("https://example.invalid/",)}, "is not a host"),
        ({"env": {"A": "\0--bind"}}, "NUL"),
    ],
)
def test_a_spec_that_cannot_run_safely_is_refused(fields, message):
    with pytest.raises(BellglassError, match=message):
        validate(Spec(command=("true",), **fields))


def test_a_value_that_can_mean_only_one_thing_is_read_as_meant(tmp_path):
    (tmp_path / "s.toml").write_text('network = "None"\nbait = "true"\nprompt = "60"\n[limits]\ntimeout = "60"\n')
    spec = load_spec(tmp_path / "s.toml")
    assert (spec.network, spec.bait, spec.prompt, spec.limits.timeout) == ("none", True, "60", 60)


@pytest.mark.parametrize(
    "copied",
    [
        copy.copy,
        copy.deepcopy,
        lambda spec: with_flags(spec, {"limits": {"timeout": None}}),
        lambda spec: Spec(limits=copy.copy(spec.limits)),
        lambda spec: Spec(limits=spec.limits.__replace__(linger=1)),
    ],
)
def test_a_limit_that_was_given_wins_even_if_it_is_the_default(tmp_path, copied):
    (tmp_path / "s.toml").write_text("[limits]\ntimeout = 300\ncpus = 1\n")
    for spec in (load_spec(tmp_path / "s.toml"), Spec(limits=Limits(timeout=300, cpus=1))):
        limits = copied(spec).limits.or_else(timeout=120, cpus=4, memory_mb=512)
        assert (limits.timeout, limits.cpus, limits.memory_mb, limits.disk_mb) == (300, 1, 512, 2048)
