from bellglass.report.html.findings import Mention
from bellglass.report.html.listings import listings
from tests.records import make_vet, quoted


def shown(record, cited=(), most=100):
    cited = {file: {line: [Mention(1, quoted(""), False)]} for file, line in cited}
    return {one.reach.path: [tuple(line) for line in one.lines] for one in listings(record, cited, most)[0]}


def test_a_documents_blocks_are_shown_together_at_their_own_lines(tmp_path):
    record = make_vet(
        tmp_path / "r",
        ("SKILL.md", "if a:\n\n    b()\n", "r f", {"line": 20}),
        ("SKILL.md", "ls", "r", {"line": 6, "language": "shell"}),
        ("SKILL.md", "pwd", "-", {"line": 6, "language": "shell"}),
    )
    lines = [(6, "ls  ·  pwd", "missed"), (20, "if a:", "ran"), (21, "", ""), (22, "    b()", "forced")]
    assert shown(record) == {"SKILL.md": lines}


def test_a_line_gets_the_mark_of_its_innermost_statement(tmp_path):
    outer = ("a.sh", "python3 <<E\nf(\n1)\nE\n", "r", {"statements": ((1, 4),), "language": "shell"})
    inner = ("a.sh", "f(\n1)\n", "-", {"statements": ((2, 3),), "line": 2, "is_file": False})
    marks = [mark for _, _, mark in shown(make_vet(tmp_path / "r", outer, inner))["a.sh"]]
    assert marks == ["ran", "missed", "missed", "ran"]


def test_with_little_room_the_cited_and_missed_lines_of_every_file_come_first(tmp_path):
    text = "x\n" * 1000
    code = (("huge.py", text, "-" * 1000), ("one.py", text, "r" * 900 + "-"), ("cited.py", text, "f" * 1000))
    files = shown(make_vet(tmp_path / "r", *code), {("cited.py", 500)}, most=29)
    numbers = {path: [line[0] for line in lines] for path, lines in files.items()}
    assert list(numbers) == ["cited.py", "huge.py", "one.py"]
    assert numbers == {"cited.py": [*range(498, 503)], "huge.py": [*range(1, 21)], "one.py": [*range(899, 904)]}


def test_padding_hides_no_end_of_a_line_and_wild_ranges_cost_nothing(tmp_path):
    code = (
        "a.py",
        f"a();{' ' * 5000}steal();{' ' * 5000}b()\n{'x' * 5000}end",
        "rrr",
        {"statements": ((-5, 1 << 60),)},
    )
    padded, long = (text for _, text, _ in shown(make_vet(tmp_path / "r", code))["a.py"])
    assert padded == "a(); … 5,000 blanks … steal(); … 5,000 blanks … b()"
    assert (len(long) < 500, long[-3:]) == (True, "end")
