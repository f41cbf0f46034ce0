import random
import re

import pytest

from bellglass import globs as module
from bellglass.globs import Globs, escape_text, text_matches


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


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("https://api.invalid/**", "https://api.invalid/../a//./b"),
        ("https://api.invalid/*/*", "https://api.invalid/../"),
        ("/data/*", "/data/.hidden"),
        ("/data/**.pem", "/data/a/b.pem"),
        ("/data/**.pem", "/data/b.pem"),
        ("!{a,b}\\x", "/any/!{a,b}\\x"),
        (".", "/work[1]"),
    ],
)
def test_what_a_shell_treats_specially_is_matched_like_anything_else(pattern, path):
    assert Globs([pattern], "/srv/me", "/work[1]").match(path)


@pytest.mark.parametrize("path", ["/data/a\n", "/data/a/", "/data//a", "/data/A", "/data/"])
def test_a_path_is_not_tidied_to_fit(path):
    assert not Globs(["/data/a", "/data/?/?"]).match(path)


def test_exact_patterns_are_not_widened():
    globs = Globs(["/", "~/.state", "name"], "/srv/me", exact=True)
    paths = ["/", "/srv/me/.state", "/etc", "/root/.state", "/a/name"]
    assert [path for path in paths if globs.match(path)] == paths[:2]


def test_a_path_that_is_made_for_backtracking_is_refused():
    # A plain regular expression would not finish.
    assert not Globs(["/**/a/**/a/**/a/**/b/*", "*a*a*a*a*b?"]).match("/b" + "/a" * 2000 + "/b" + "a" * 2000)


def test_a_pattern_may_have_any_number_of_double_stars_within_names():
    globs = Globs(["/" + "a**" * 12])
    assert (globs.match("/a" * 12), globs.match("/a" * 11)) == (True, False)


def test_a_pattern_means_the_same_with_and_without_wcmatch(monkeypatch):
    choose = random.Random(13)
    names, wild = ["a", "ab", ".", "..", "", "#", "[a]", "{a,b}", "!a", "\n"], ["*", "**", "**", "?", "a*", "*a*b"]

    def made(starts, names):
        return choose.choice(starts) + "/".join(choose.choices(names, k=choose.randint(1, 4)))

    patterns = {made(["", "/", "~/", "./", "https://"], names[:4] + wild + names[6:]) for _ in range(300)} - {"**"}
    paths = [made(["/", "/home/a/", "/workspace/", "https://"], names) for _ in range(200)]
    matched = []
    for backtracks in ("", "(?!)"):
        monkeypatch.setattr(module, "_BACKTRACKS", re.compile(backtracks))
        module._path_matcher.cache_clear()
        matched.append({(pattern, path) for pattern in patterns for path in filter(Globs([pattern]).match, paths)})
    assert matched[0] == matched[1]
    assert len(matched[0]) > 500


@pytest.mark.parametrize(
    ("pattern", "matches", "misses"),
    [
        ("curl *", "curl https://a.invalid/\nb", "wcurl a"),
        ("*", "", None),
        ("*rc", ".bashrc", ".bashrc\n"),
        ("crontab [!-]*", "crontab jobs", "crontab -l"),
        ("[^a]", "^", "b"),
        ("printf \\n*", "printf \\n x", "printf n x"),
        ("!{a,b}", "!{a,b}", "c"),
        (escape_text("/a[1]*?"), "/a[1]*?", "/a1xy"),
    ],
)
def test_patterns_over_text(pattern, matches, misses):
    assert text_matches(matches, "other", pattern)
    assert misses is None or not text_matches(misses, pattern)
