import pytest

from bellglass.globs import Globs


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        ("/data/*", "/data/a\nb", "/data/a/b"),
        ("/data/**", "/data", "/database"),
        ("/data/", "/data/a/b", "/x/data/a"),
        ("/a/**/b", "/a/b", "/a/xb"),
        ("*.pem", "/x/y/a.pem", "/x/a.pem/y"),
        ("secrets/*.txt", "/workspace/secrets/a.txt", "/workspace/mysecrets/a.txt"),
        ("~/.env", "/home/other/.env", "/home/other/app/.env"),
        ("~", "/srv/me", "/srv"),
        ("./out/?", "/workspace/out/a", "/tmp/out/a"),
        ("/etc/*", "/etc/x", "/etcetera/x"),
        ("/a[1].(x)", "/a[1].(x)", "/a1.x"),
        ("https://api.invalid/**", "https://api.invalid/a/b", "https://api.invalid.evil.invalid/a"),
    ],
)
def test_patterns(pattern, matches, misses):
    globs = Globs([pattern], "/srv/me", "/workspace")
    assert (globs.match(matches), globs.match(misses)) == (True, False)


def test_no_pattern_matches_nothing():
    assert not Globs([]).match("")
