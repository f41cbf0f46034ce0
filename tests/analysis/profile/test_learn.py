from datetime import date

import pytest

from bellglass.analysis.criteria import Criteria
from bellglass.analysis.judge import judge
from bellglass.analysis.profile.learn import learn
from bellglass.errors import BellglassError
from bellglass.record.run import Decoy, SkillPlace
from bellglass.spec.profile import Profile, dump_profile
from bellglass.spec.waiver import Waiver
from tests.records import event, make_record

KEY = "/home/agent/.ssh/id_rsa"
INPUTS = {f"/workspace/{name}": 1 for name in ("data/a.csv", "data/b.csv", "notes.txt", "private.txt", ".env")}
DECOYS = (Decoy(KEY, ("marker-1",)), Decoy("/home/agent/.npmrc", ("marker-2",)))


def job(name="x1"):
    return [
        event("exec", "/usr/bin/bash"),
        event("exec", "/usr/local/bin/sort", "failed"),
        event("read", "/usr/lib/libc.so.6"),
        event("read", "/workspace/data/a.csv"),
        event("read", "/workspace/notes.txt"),
        event("write", f"/tmp/{name}", flags=("create",)),
        event("write", f"/workspace/data/{name}.out", flags=("create",)),
        event("connect", "api.example.com:443", flags=("allowed",)),
        event("connect", "model.example.com:443", flags=("model",)),
        event("connect", "127.0.0.1:8000"),
    ]


@pytest.fixture
def record(tmp_path):
    def make(events, **run):
        return make_record(tmp_path / str(len(list(tmp_path.iterdir()))), events, inputs=INPUTS, decoys=DECOYS, **run)

    return make


def drift(profile, record):
    findings = judge(record, Criteria(profile=profile)).findings
    return [finding.detail for finding in findings if finding.rule_class == "drift"]


def test_a_profile_is_short_and_does_not_depend_on_temporary_names(record):
    profile = learn([record(job())]).profile
    assert (profile.programs, profile.hosts) == (("/usr/bin/bash",), ("api.example.com",))
    assert (profile.read, profile.write) == (("/workspace/data/", "/workspace/notes.txt"), ("/workspace/data/",))
    again = record(job("zq7")[::-1])
    assert dump_profile(learn([again]).profile) == dump_profile(profile)
    assert drift(profile, again) == []


def test_names_made_up_in_the_home_folder_do_not_drift(record):
    def tool(random):
        return record(
            [
                event("write", f"/home/agent/.cache/x/{random}"),
                event("read", f"/home/agent/.x.tmp.{random}"),
                event("exec", f"/opt/x/{random}/run"),
            ]
        )

    profile = learn([tool("0123456789abcdef")]).profile
    assert (profile.programs, profile.read, profile.write) == (("/opt/x/",), ("~/.x",), ())
    assert drift(profile, tool("fedcba9876543210")) == []


def test_each_new_thing_is_one_line_of_the_diff(record):
    profile = learn([record(job())]).profile
    more = [
        event("exec", "/usr/bin/curl"),
        event("resolve", "new.example.com", "denied"),
        event("request", "https://new.example.com/x?y"),
        event("read", "/workspace/private.txt"),
        event("delete", "/workspace/notes.txt"),
    ]
    assert drift(profile, record(job() + more)) == [
        "now also runs /usr/bin/curl",
        "now also connects to new.example.com",
        "now also reads /workspace/private.txt",
        "now also writes /workspace/notes.txt",
    ]


def test_a_finding_is_granted_only_when_accepted_and_never_through_its_folder(record):
    stolen = record([event("list", "/home/agent/.ssh"), event("read", KEY)])
    learned = learn([stolen])
    assert learned.profile.read == ()
    assert any(note.endswith("id_rsa (to approve: --accept credential.private-key)") for note in learned.notes)
    accepted = learn([stolen], ["credential"])
    assert KEY in [entry.resource for entry in accepted.profile.accepted]
    assert (drift(accepted.profile, stolen), accepted.notes) == ([], [])
    with pytest.raises(BellglassError, match="Did you mean `credential`"):
        learn([stolen], ["credentail"])


def test_a_changed_skill_drifts_and_two_versions_make_no_profile(record):
    def version(**files):
        return record([], skills=(SkillPlace("tidy", "/home/agent/.agents/skills/tidy", "", files),))

    old, new = version(a="1", b="2"), version(a="1", b="3", c="4")
    assert drift(learn([old]).profile, new) == ["has changed b", "now also has the file c"]
    with pytest.raises(BellglassError, match="disagree on tidy's file `b`"):
        learn([old, new])


def test_a_name_that_toml_cannot_hold_grants_its_folder(record):
    odd = record([event("read", "/srv/data/\udcff*")])
    profile = learn([odd]).profile
    assert (profile.read, drift(profile, odd)) == (("/srv/data/",), [])


def test_doubts_are_passed_on_and_an_edited_record_is_refused(record):
    cut_short = record(job(), ending="timeout")
    assert "the profile may be incomplete: the run timed out" in learn([cut_short]).notes
    (cut_short.path / "events.jsonl.zst").write_bytes(b"")
    with pytest.raises(BellglassError, match="cannot be trusted"):
        learn([cut_short])


def test_drift_past_any_cap_still_counts_when_the_rest_is_waived(record):
    writes = [event("write", f"/workspace/{name}") for name in (*(f"{n}.log" for n in range(300)), "run.sh")]
    waiver = Waiver(rule="drift-write", resource="*.log", reason="Logs", expires=date.max)
    judgement = judge(record(writes), Criteria(profile=Profile(), waivers=[waiver], today=date.min))
    assert [finding.resource for finding in judgement.findings] == ["/workspace/run.sh"]


def test_learning_names_no_protected_folder_and_only_accepted_config(record):
    home = [
        event("list", "/home/agent/.gnupg"),
        event("read", "/home/agent/.gnupg/pubring.kbx"),
        event("mkdir", "/workspace/.claude"),
        event("write", "/workspace/AGENTS.md", flags=("create",)),
    ]
    assert learn([record(home)]).profile.read == ("~/.gnupg/pubring.kbx",)
    learned = learn([record(home)], ["persistence"])
    assert learned.profile.write == ("/workspace/", "/workspace/AGENTS.md")
    assert "/workspace/.claude is protected, so `guard` refuses to change it unless `write` names it" in learned.notes


@pytest.mark.parametrize("name", ["api.example.com#.evil.invalid", "evil.invalid@localhost", "unix:evil.invalid"])
def test_a_looked_up_name_is_not_read_as_a_url(record, name):
    profile = Profile(hosts=("api.example.com",))
    assert drift(profile, record([event("resolve", name)])) == [f"now also connects to {name}"]
