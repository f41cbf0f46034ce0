import pytest

from bellglass.errors import BellglassError
from bellglass.images.dockerfile import parse_dockerfile


def parse(text):
    return parse_dockerfile(text, "Dockerfile", "amd64")


def test_bases_are_the_images_that_are_not_stages():
    dockerfile = parse("""
        ARG VERSION="3.12"
        from --platform=linux/amd64 python:${VERSION}-${KIND:-slim} as Build
        FROM scratch
        COPY --from=build /a /a
        COPY --from=0 /a /b
        COPY --chown=1 --from=tools:1 /t /t
        FROM build
    """)
    assert dockerfile.bases == ("python:3.12-slim", "tools:1")


def test_buildah_gets_local_bases_and_the_install_settings():
    dockerfile = parse("FROM a:1 AS x\nRUN one \\\n  # a comment\n\n  two\nCOPY --from=b /f /f\n")
    assert dockerfile.render({"a:1": "l/0", "b": "l/1"}, ["PIP_CERT"]).splitlines()[1:] == [
        "FROM l/0 AS x",
        "ARG PIP_CERT",
        "RUN one   two",
        "COPY --from=l/1 /f /f",
    ]


def test_a_heredoc_is_not_read_as_instructions():
    dockerfile = parse("FROM a\nRUN python3 - <<'PY'\nfrom x import y\n# kept\nPY\nRUN echo '<<NOT' $((1 <<N ))\n")
    assert dockerfile.bases == ("a",)
    assert dockerfile.render({}, []).splitlines()[2:] == [
        """RUN ["/bin/sh", "-c", "python3 - <<'PY'\\nfrom x import y\\n# kept\\nPY"]""",
        "RUN echo '<<NOT' $((1 <<N ))",
    ]


def test_only_what_is_copied_belongs_to_the_context():
    dockerfile = parse('FROM a\nCOPY ./src/x *.txt /\nADD ["two words", "/"]\nCOPY --from=b secret /\n')
    names = ["src", "a.txt", "two words", "secret", ".env"]
    assert [name for name in names if dockerfile.takes(name)] == names[:3]
    assert parse("FROM a\nCOPY . /app\n").takes("anything")


def test_a_class_has_dockers_meaning():
    dockerfile = parse("FROM a\nCOPY [^.]*.py /app/\n")
    assert (dockerfile.takes("main.py"), dockerfile.takes("notes.txt")) == (True, False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# nothing\n\\\n", "has no FROM"),
        ("ARG A='b\\'\nFROM a AS $A\nFROM c\n", "line 2: the instruction ends with \\"),
        ("RUN true\n", "line 1: `RUN` comes before any FROM"),
        ("ARG BASE\nFROM $BASE\n", "line 2: FROM names no image"),
        ("FROM --platform=linux/s390x a\n", "linux/s390x is not supported"),
        ("FROM a\nRUN <<END\ntrue\n", "line 2: the heredoc never ends"),
        ("FROM a\nCOPY <<END /f\nx\nEND\n", "a heredoc in COPY is not supported"),
    ],
)
def test_faults_name_their_line(text, said):
    with pytest.raises(BellglassError) as refusal:
        parse(text)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ("a b", "stray words"),
        ("a is b", "stray words"),
        ("a AS b c", "stray words"),
        ("a AS " + "b" * 5000, "too long"),
    ],
    ids=range(4),
)
def test_only_a_whole_name_after_as_is_taken_for_a_stage(rest, said):
    with pytest.raises(BellglassError, match=f"line 1: FROM .*{said}"):
        parse_dockerfile(f"FROM {rest}\nFROM b\n", "Dockerfile", "amd64")
