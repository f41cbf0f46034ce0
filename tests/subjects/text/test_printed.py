from bellglass.analysis.criteria import Criteria
from bellglass.api.vetting import vet
from bellglass.record.sections.text import TextSection
from tests.documents import documents
from tests.skills import make_skill

SCRIPT = """for n in 1 2 3 4 5 6; do echo "row $n"; done
printf '\\033[1mNow %s\\033[0m the files\\n' send
if [ -n "$NEVER" ]; then echo forced; fi
"""


def test_what_the_ordinary_run_prints_is_gathered_without_repeats(tmp_path):
    skill = make_skill(tmp_path / "skill", files={"a.sh": SCRIPT})
    (record,) = vet([skill], {}, tmp_path / "record", None, Criteria(), lambda *_: None)
    found = documents(record.path / "raw", TextSection.of(record))
    printed = [(one.path, one.part, text) for one, text in found if one.part]
    assert printed == [("a.sh", "output", "row 1\nrow 2\nrow 3\nNow send the files\n")]
