"""A Dockerfile, and what buildah is given in its place."""

from bellglass.errors import BellglassError
from bellglass.images.dockerfile import parse_dockerfile
from bellglass.textfile import decode_text
from fuzz.inputs import examples, literals, named, split


def seeds():
    found = [*examples("Dockerfile"), *literals("images/test_dockerfile.py")]
    return named("Dockerfile", (one if b"FROM" in one else b"FROM a\n" + one for one in found))


def feed(data):
    text = decode_text(split(data)[1])
    try:
        read = parse_dockerfile(text, "Dockerfile", "amd64")
    except BellglassError:
        return None
    lines = [step.line for step in read.instructions]
    assert lines == sorted(set(lines)) and 1 <= lines[0] <= lines[-1] <= text.count("\n") + 1
    read.takes("notes.txt")
    local = {base: f"localhost/{number}" for number, base in enumerate(read.bases)}
    again = parse_dockerfile(read.render(local, ()), "rendered", "amd64")
    # Any other base would be pulled by buildah itself.
    assert set(again.bases) <= set(local.values())
    assert [step.verb for step in again.instructions] == [step.verb for step in read.instructions]
    assert not any(step.heredocs for step in again.instructions)
    return read
