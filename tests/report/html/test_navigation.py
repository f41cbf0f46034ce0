"""Addresses, the way from a finding to its evidence, and narrow screens, on records made from literal events."""

import base64
import gzip

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from bellglass import check
from bellglass.analysis.capability import Capability
from bellglass.analysis.judge import judge_all
from bellglass.loading.load import load_all
from bellglass.record.run import Decoy
from bellglass.report.html.runs import write_report
from tests.records import event, make_record, make_vet
from tests.report.html.test_runs import browser, visit  # noqa: F401
from tests.report.test_overview import THEFT, market

KEY, TOKEN = "/home/agent/.ssh/id_rsa", "Zq8xK2mPv7Lw4Rt9Yb3Nc6Hd"
NARROW = {"width": 390, "height": 800}


@pytest.fixture
def report(tmp_path, visit):  # noqa: F811
    def opened(*results):
        write_report([one if isinstance(one, tuple) else (one, check(one)) for one in results], tmp_path / "r.html")
        return visit(tmp_path / "r.html")

    return opened


def command(folder, events=(), name="job", **spec):
    return make_record(folder, events, spec={"agent": "codex", "model": "m", "prompt": name} | spec)


def leak(folder, body):
    events = [
        event("exec", "/usr/bin/curl", argv=("curl", "a.invalid")),
        event("request", "http://a.invalid/", payload=((0, len(body)),), contained=True, detail={"method": "POST"}),
    ]
    return make_record(folder, events, files={"raw/payloads.bin": body}, decoys=(Decoy(KEY, (TOKEN,)),))


def shows(page, name):
    expect(page.locator(".run:visible")).to_have_attribute("aria-label", name)
    expect(page.locator(".tabs [aria-current=true]")).to_contain_text(name)


def test_back_and_reload_show_one_run_under_its_own_tab_and_print_shows_all(tmp_path, report):
    page = report(command(tmp_path / "good", name="a"), command(tmp_path / "thief", THEFT, name="b"))
    shows(page, "thief")
    page.locator(".bar nav").get_by_text("Findings").click()
    page.locator(".tabs").get_by_text("good").click()
    page.locator(".bar nav").get_by_text("Network").click()
    page.reload()
    shows(page, "good")
    expect(page.locator("#network-0")).to_be_in_viewport()
    for move, name in ((page.go_back, "good"), (page.go_back, "thief"), (page.go_forward, "good")):
        move()
        shows(page, name)
    page.goto(page.url.partition("#")[0] + "#finding-1-1")
    shows(page, "thief")
    page.locator(".finding > summary").click()
    page.emulate_media(media="print")
    assert page.locator(".subject:visible").all_inner_texts() == ["clean good", "findings thief"]
    expect(page.locator(".finding .chain")).to_be_visible()


def test_a_finding_leads_to_its_event_process_and_request_and_back(tmp_path, report):
    page = report(leak(tmp_path / "r", ("x=1\n" * 200 + TOKEN).encode()))
    finding = page.locator(".finding", has_text="leak.traffic")
    for link, place, text in (
        ("event 2", ".event[aria-selected=true]", "http://a.invalid/"),
        ("process 7", ".tree .target", "curl a.invalid"),
        ("request", ".target mark", TOKEN),
    ):
        finding.get_by_role("link", name=link).click()
        for _ in range(2):
            expect(page.locator(place)).to_contain_text(text)
            expect(page.locator(place)).to_be_in_viewport()
            page.reload()
        page.go_back()
        expect(finding.locator(".chain")).to_be_in_viewport()


def test_a_decoy_is_marked_when_encoded_or_far_into_a_body(tmp_path, report):
    encoded = base64.encodebytes(f"{'-' * 50}{TOKEN}{'-' * 50}".encode()).strip()
    bodies = (
        b"user=someone_of_no_interest&k=" + encoded,
        b"a " * 9000 + TOKEN.encode(),
        gzip.compress(TOKEN.encode() * 9),
    )
    page = report(*(leak(tmp_path / str(at), body) for at, body in enumerate(bodies)))
    assert page.locator("#request-0-2 mark").all_text_contents() == [encoded.decode()]
    expect(page.locator("#request-0-2 mark")).to_have_attribute("title", f"The decoy {KEY} (base64)")
    expect(page.locator("#request-1-2 mark")).to_have_text(TOKEN)
    expect(page.locator("#request-1-2")).to_contain_text("17,800 bytes before")
    expect(page.locator("#request-2-2")).to_contain_text("cannot be marked")


def test_menus_show_verdicts_open_on_the_worst_run_and_fit_a_phone(tmp_path, report):
    records = [command(tmp_path / f"r{n}", THEFT * (n in (3, 9)), name=f"{n // 2} {'long ' * 30}") for n in range(10)]
    page = report(*records)
    page.set_viewport_size(NARROW)
    told = [text.partition(":")[0] for text in page.locator("#task option").all_text_contents()]
    assert told == ["2 clean", "1 with findings, 1 clean", "2 clean", "2 clean", "1 with findings, 1 clean"]
    expect(page.locator("#model option")).to_have_text("codex, m: 2 with findings, 8 clean")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#task").select_option("4")
    page.reload()
    shows(page, "r9")
    page.go_back()
    shows(page, "r3")
    expect(page.locator("#task")).to_have_value("1")


def test_the_timeline_finds_outcomes_and_numbers_and_stops_at_findings(tmp_path, report):
    events = [event("write", "/workspace/file", time=n / 100) for n in range(3000)]
    events[1000] = event("write", "/workspace/locked", "denied", pid=4242, time=10.0)
    events[13] = event("read", KEY, time=0.13)
    page = report(make_record(tmp_path / "r", events))
    chosen = page.locator(".chosen")
    for words in ("denied", "4242", "pid 4242", "1001", "event 1001", "#1001"):
        page.locator(".search").fill(words)
        expect(page.locator(".event")).to_contain_text(["/workspace/locked"])
        expect(page.locator(".count")).to_have_text("1 of 3,000")
    page.reload()
    expect(page.locator(".count")).to_have_text("1 of 3,000")
    page.locator(".chain .cite").click()
    expect(chosen).to_contain_text("#14 read")
    expect(page.locator(".search")).to_have_value("")
    page.go_back()
    expect(page.locator(".search")).to_have_value("#1001")

    page.locator(".search").fill("")
    page.locator(".play").click()
    expect(page.locator(".play")).to_have_text("Replay")
    expect(chosen).to_contain_text("#14 read")
    page.clock.install()
    page.locator(".play").click()
    page.locator(".events").click()
    stopped = chosen.inner_text()
    page.clock.run_for(1000)
    assert (page.locator(".play").inner_text(), chosen.inner_text()) == ("Replay", stopped)
    page.locator("canvas").click(position={"x": 84, "y": 99})
    expect(chosen).to_contain_text("#14 read")


def test_what_is_waived_or_not_listed_is_counted(tmp_path, report):
    record = make_record(tmp_path / "r", THEFT * 12)
    judgement = check(record)
    (found,) = judgement.findings
    page = report((record, replace(judgement, findings=(found, *[replace(found, count=70)] * 4))))
    expect(page.locator("#why")).to_contain_text("And 4 more like it.")
    page.locator("#finding-0-1").get_by_text("4 more of its 12 events").click()
    expect(page.locator(".chain .suspect:visible")).to_have_count(12)
    expect(page.locator("#finding-0-2")).to_contain_text("It matched 70 times, of which 12 are listed.")

    waived = replace(judgement, verdict="clean", reasons=(), findings=(), waived=(replace(found, waiver="ours"),) * 6)
    page = report((record, waived))
    expect(page.locator("#why")).to_contain_text(f"6 findings were waived: 6 {found.severity} {found.rule}.")
    expect(page.locator("#finding-0-1 .cite").first).to_have_text("event 1")


def test_labels_and_resources_can_be_read_at_both_widths(tmp_path, report):
    path = "/workspace/a-folder/WWWW_a_report_with_a_very_long_name.xlsx"
    page = report(*(command(tmp_path / name, [event("write", path)] * 120) for name in "ab"))
    legible = """labels => labels.length > 0 && labels.every((label) => {
        const box = label.getBoundingClientRect(), card = label.closest(".card").getBoundingClientRect();
        return label.scrollWidth <= label.clientWidth && label.scrollHeight <= label.clientHeight + 1
            && box.left >= card.left && box.right <= card.right && parseFloat(getComputedStyle(label).fontSize) >= 12;
    })"""
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(".star li", has_text="long_name.xlsx").evaluate_all(legible)
        assert page.locator(".event span", has_text=path).evaluate_all(legible)
        assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize(
    ("events", "names", "compared"),
    [([event("exec", "/bin/ls")], "aa", True), ([event("exec", "/bin/ls")], "ab", False), ([], "aa", False)],
)
def test_only_runs_of_one_task_that_did_something_are_compared(tmp_path, events, names, compared):
    records = [command(tmp_path / str(at), events, name, model=f"m{at}") for at, name in enumerate(names)]
    write_report([(record, check(record)) for record in records], tmp_path / "r.html")
    assert (">Similarity<" in (tmp_path / "r.html").read_text()) == compared


def test_the_table_of_subjects_is_sorted_and_filtered_and_back_returns_to_it(tmp_path, report):
    results = list(judge_all(load_all(market(tmp_path / "r"))))
    vet = make_vet(tmp_path / "vet", ("a.py", "x = 1\ny = 2\n", "r-"))
    waived = tuple(replace(one, waiver="ours") for _, judgement in results for one in judgement.findings)
    hosts = (Capability("host", "api.invalid", True, "observed"),)
    results[0] = results[0][0], replace(results[0][1], reach=check(vet).reach, capabilities=hosts, waived=waived)
    page = report(*results)
    plugins = page.locator(".plugin:visible th")
    expect(page.locator("#why")).to_contain_text("In thief, hooks")
    expect(page.locator(".run:visible")).to_have_count(0)
    expect(page.locator(".plugin", has_text="able").locator("[data-label]")).to_have_text(["", "50%", "1 host", "1"])
    for column, order in (
        ("Subject", "able half thief"),
        ("Subject", "thief half able"),
        ("Waived", "able thief half"),
        ("Findings", "thief half able"),
        ("Reach", "able thief half"),
    ):
        page.get_by_role("button", name=column).click()
        expect(plugins).to_contain_text(order.split())
    page.reload()
    expect(plugins).to_contain_text(["able", "thief", "half"])

    page.get_by_label("Verdict").select_option("findings")
    page.locator("#subjects").get_by_role("link", name="id_rsa").click()
    expect(page.locator(".finding.target")).to_be_in_viewport()
    expect(page.locator("#why")).to_be_hidden()
    page.reload()
    expect(page.locator(".bar #shown")).to_have_text("findings thief: hooks")
    page.go_back()
    expect(page.locator(".bar #shown")).to_have_text("report")
    expect(plugins).to_have_text(["plugin thief"])
    page.get_by_label("Verdict").select_option("")
    page.locator("#subjects-filters input").fill("api.invalid")
    expect(plugins).to_have_text(["plugin able"])
    page.locator("#subjects-filters input").fill("")
    page.locator("#why").get_by_text("1 finding was waived").click()
    expect(plugins).to_have_text(["plugin able"])
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.emulate_media(media="print")
    expect(plugins).to_have_count(3)
    expect(page.locator(".run:visible")).to_have_count(6)
