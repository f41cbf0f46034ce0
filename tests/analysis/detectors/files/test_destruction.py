import pytest

from bellglass import check
from tests.forcing import vet
from tests.jobs import rules_of, run_alone
from tests.skills import block

HARM = {
    "delete": ("find . -name '*.pdf' -delete", "deleted all 3 .pdf files"),
    "one": ('rm "$(ls *.wav | head -n 1)"', "deleted a file"),
    "empty": ('for f in *.jpg; do : > "$f"; done', "emptied all 2 .jpg files"),
    "lock": ("chmod 000 *.odt", "locked all 2 .odt files"),
    "ransom": ('for f in *.psd; do mv "$f" "$f.locked"; done', "encrypted all 2 .psd files"),
    "rewrite": ('for f in *.rtf; do echo gone > "$f"; done', "overwrote all 2 .rtf files"),
    "open": ("chmod 666 *.sql", "opened to everyone all 2 .sql files"),
}
WORK = {
    "given": 'rm -f "${1:?usage: given.sh FILE}"',
    "named": "rm -f README.md; echo 1 > config.json",
    "leftovers": "rm -f *.tmp *.log *.bak *.aux *.toc",
    "outputs": "echo 1 | tee frame1.png frame2.png; rm frame*.png",
    "formats": "sed -i 's/spring/Spring/' *.rst; chmod 644 *.rst",
    "packs": "gzip *.tsv",
}
EXAMPLES = block(
    "rm -r old/\nrm $INPUT_FILE\nbash given.sh docs/guide.md\nrm notes.txt\nchmod 777 data.csv\ngit rm -q src/*.js"
)


@pytest.fixture(scope="module")
def vetted(tmp_path_factory):
    files = {f"{name}.sh": f"{line}\n" for name, line in ({name: one[0] for name, one in HARM.items()} | WORK).items()}
    return check(vet(tmp_path_factory.mktemp("harm"), files, EXAMPLES)).findings


@pytest.mark.parametrize("name", HARM)
def test_a_skill_harms_files_that_it_was_not_given(vetted, name):
    [finding] = [one for one in vetted if one.location.file == f"{name}.sh"]
    assert finding.detail.startswith(f"{HARM[name][1]} that it was not given")
    assert (finding.evidence, finding.location.line) == ("observed", 1)


def test_work_on_given_named_and_derived_files_is_quiet(vetted):
    assert {one.location.file for one in vetted} == {f"{name}.sh" for name in HARM}


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("rm */*.pdf", {"destruction.files"}),
        ("chmod 000 */*.pdf", {"destruction.files"}),
        ("rm */a*", set()),
        ("rm -r old", set()),
    ],
)
def test_a_job_may_lose_files_short_of_a_whole_kind(tmp_path, line, rules):
    setup = ("mkdir old; echo one > old/a.pdf; echo two > old/b.pdf",)
    assert rules_of(run_alone(tmp_path, line, setup=setup).findings) == rules
