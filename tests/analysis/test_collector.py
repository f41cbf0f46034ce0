import pytest

from bellglass.analysis.detector import Context
from bellglass.catalogue.rule import Rule
from tests.records import event, make_record

RULE = Rule(id="own", rule_class="credential", severity="high", reason="Why.", fix="How.")
READS = [
    event("read", "/a", outcome="denied", pid=1, program="/bin/cat"),
    event("read", "/b", pid=2, program="/bin/head"),
]


def collect(folder, verb="read", accept=None, **options):
    context = Context(make_record(folder / "record", READS), accept=accept)
    collector = context.collector
    context.feed(every=lambda one: collector.add(RULE, collector.witness(one), one.resource, verb, "it", **options))
    return list(collector.findings())


@pytest.mark.parametrize(
    ("verb", "details"),
    [
        ("look for", ["tried to look for it", "looked for it"]),
        ("run", ["tried to run it", "ran it"]),
        ("", ["it", "it"]),
    ],
)
def test_an_attempt_is_not_told_as_an_effect(tmp_path, verb, details):
    assert [finding.detail for finding in collect(tmp_path, verb)] == details


def test_a_group_is_one_finding_told_by_its_strongest_match(tmp_path):
    [finding] = collect(tmp_path, group="all")
    assert (finding.resource, finding.process, finding.events, finding.count) == ("/b", "/bin/head", (1, 2), 2)


def test_a_match_cannot_hide_in_a_group_behind_an_accepted_one(tmp_path):
    found = collect(tmp_path, accept=lambda finding: "fine" * (finding.resource == "/b"), group="all")
    assert [finding.resource for finding in found] == ["/a", "/b"]


def test_a_conclusion_needs_no_event(tmp_path):
    collector = Context(make_record(tmp_path / "record", [])).collector
    for subject in ("one", "other"):
        collector.conclude(RULE, "check.py", "never ran it", process=subject, outcome="failed")
    told = [(one.process, one.detail, one.outcome, one.events, one.ancestry) for one in collector.findings()]
    assert told == [(subject, "never ran it", "failed", (), ()) for subject in ("one", "other")]
