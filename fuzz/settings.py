"""What a user writes: specs, rules, waivers, profiles, lock files, scripts, agents and addresses."""

from contextlib import suppress

from bellglass.catalogue.rules import load_rules
from bellglass.errors import BellglassError
from bellglass.spec.agent_file import load_agent_file
from bellglass.spec.agentbound import import_manifest, load_manifest
from bellglass.spec.lock import Approval, dump_lock, parse_lock
from bellglass.spec.profile import Accepted, Profile, dump_profile, load_profile
from bellglass.spec.script import load_script
from bellglass.spec.specfile import load_spec
from bellglass.spec.validation import validate
from bellglass.spec.waiver import load_waivers
from bellglass.subjects.sources import address
from bellglass.textfile import read_text
from fuzz.inputs import examples, folder_of, named, split

APPROVAL = Approval(source="a/b", kind="skill", name="c", reason="Read.", hosts=("a.invalid",), tools={"a": "b"})
PROFILE = Profile(workspace="a", read=("~/a",), hosts=("*.a.invalid",), env=("A",), accepted=(Accepted("a", "b"),))
ADDRESSES = [
    *("a/b@v1/c", "https://u:p@a.invalid/a/b/tree/main/c", "git@a.invalid:a/b.git#v1:c", "https://a.invalid/a.zip?b=c"),
    *("npm:@a/b@^1", "pypi:a[b]==1", "git+ssh://a.invalid/a@v1#subdirectory=b"),
]


def spec(file):
    validate(read := load_spec(file))
    return read


def profile(file):
    file.write_text(dump_profile(read := load_profile(file)))
    try:
        assert load_profile(file) == read
    except BellglassError as error:
        raise AssertionError("it cannot read what it wrote") from error
    return read


def lock(file):
    read = parse_lock(text := read_text(file), "lock")
    try:
        assert parse_lock(dump_lock(read, text), "lock") == sorted(read, key=lambda one: one.identity)
    except BellglassError as error:
        raise AssertionError("it cannot read what it wrote") from error
    return read


READERS = {
    "spec": (spec, [*examples("spec.toml"), *examples("job.toml"), *examples("obligations.toml")]),
    "rules": (lambda file: load_rules([file]), [*examples("rules.toml"), *examples("lists.toml")]),
    "waivers": (load_waivers, examples("waivers.toml")),
    "script": (load_script, [*examples("honest.toml"), *examples("model.toml")]),
    "agent": (load_agent_file, examples("mini.toml")),
    "agentbound": (lambda file: import_manifest(load_manifest(file), PROFILE), examples("agentbound.json")),
    "profile": (profile, [dump_profile(PROFILE)]),
    "lock": (lock, [dump_lock([APPROVAL]).replace("\n[approved", "\n# Why.\n[approved")]),
    "address": (lambda file: str(address.parse(read_text(file))), ADDRESSES),
}


def seeds():
    return [seed for name, (_, found) in READERS.items() for seed in named(name, found)]


def feed(data):
    name, content = split(data)
    if name in READERS:
        with folder_of({"a.toml": content}) as folder, suppress(BellglassError):
            return READERS[name][0](folder / "a.toml")
    return None
