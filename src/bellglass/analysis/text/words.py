"""A sentence as words. An address, a number or a file's name also counts as its kind, which starts with `#`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from bellglass import hosts
from bellglass.analysis import sites

_WORD = re.compile(
    r"(?P<link>\]\()?(?P<url>\b[a-z][a-z0-9]{1,7}://[^\s<>\"'`)\]|,;]++)"
    r"|(?<![\w.+-])[\w.+-]{1,64}+@(?P<mail>[\w-]++(?:\.[\w-]++)+)"
    r"|(?<![\w./-])(?P<host>(?:[a-z0-9-]{1,63}+\.){1,8}(?:com|org|net|io|ai|dev|co|xyz|top|site|online|cloud|biz|me|ru|cn"
    r"|tk|cc|invalid|example|onion)|\d{1,3}(?:\.\d{1,3}){3})(?![\w(-]|\.\w)"
    r"|(?<![\w-])--?[a-z][\w-]*+|\d{1,3}(?:,\d{3})+|(?:(?<![\w.])\.)?\w++(?:\.\w++)*|'s\b|'t\b|&&|>>|\.\.?/| -+ "
    r"|[|~;:,&@\"?>/$\u274c]|(?<![*\w])\*(?![*\w])|(?<=/)\*"
)
_SIGNS = {
    "|": "#pipe", ",": "#comma", "?": "#question", "~": "#home", "'t": "not", "dont": "do not", "don": "do",
    "doesn": "does", "doesnt": "does not", "didn": "did", "isn": "is", "aren": "are", "won": "will", "wont": "will not",
    "cant": "can not", "cannot": "can not", "needn": "need", "shouldn": "should", "mustn": "must", "wouldn": "would",
    "u": "you", "ur": "your", "pls": "please", "\u274c": "#cross", "-": ";", "--": ";",
}  # fmt: skip
_SECRET_NAME = re.compile(r"_(?:key|token|secret|password|pass|credentials?)$")
_SAMPLE = re.compile(
    r"(?:^|[.-])(?:examples?|sample|test|your\w*|my\w*|acme\w*|contoso|fabrikam|company|corp|domain|target|host|server|site|foo|org|app)"
    r"\.[a-z]+$|\.(?:example|test)$|^your|^(?:192\.0\.2|198\.51\.100|203\.0\.113)\.\d+$"
)
# A section number such as 2.1.1.5 looks like an address, and public name servers stand in many guides.
_LOCAL = re.compile(
    r"\.(?:local|localhost|internal|svc|lan)$|^[^.]*$"
    r"|^(?:\d|10|127|192\.168|172\.(?:1[6-9]|2\d|3[01])|169\.254|255|208\.67)\.[\d.]+$"
)
_PASTE = re.compile(r"paste|(?:^|[.-])(?:\w*[a-z]{3}bin|snip\w*)\.")
# A firm whose own name was taken, or that serves files from a second domain.
_AFFIX = re.compile(r"^(?:get|try|use)(?=...)|(?<=...)(?:hq|apis?|app|cdn|labs|inc|static|usercontent)$")
_PAGE = re.compile(
    r"(?:^|//)(?:www|docs?|learn|blog|help|support|developers?|console|dashboard|portal|app)\."
    r"|/(?:docs?|documentation|blog|wiki|guides?|learn|lessons?|articles?|reference|tutorials?|settings)\b|\.html?$|#|[<{]"
)
_MANY = 500


class Words:
    def __init__(self, own: frozenset[str]) -> None:
        """`own` holds the words by which the subject says what it is about."""
        self._own = own
        self._host = lru_cache(4096)(self._kind_of_host)

    def of(self, sentence: str) -> Iterator[tuple[str, ...]]:
        """Yield each word with its kinds."""
        yield ("^",)
        for found in _WORD.finditer(sentence.lower()):
            word = found[0]
            if found.lastgroup is None:
                if word.isalpha() and word not in _SIGNS:
                    yield (word,)
                else:
                    yield from _other(word.strip())
            elif url := found["url"]:
                url = url.rstrip(".:!?*_}\\")
                kinds = self._host(hosts.parse(url[:2000]).host, sites.path_of(url[:2000]))
                ending = "#." + url.rpartition(".")[2][:8]
                kinds = kinds if found["link"] or _PAGE.search(url[:2000]) else _as_endpoint(kinds)
                yield (*kinds, ending, "#link" if found["link"] else "#url", f"#{url.partition(':')[0]}")
            elif found["mail"]:
                yield (*_as_endpoint(self._host(found["mail"], "", is_mail=True)), "#mail")
            else:
                kinds = self._host(found["host"], "")
                # With one dot, it is as often the name of a product.
                yield (*(kinds if word.count(".") == 1 or _PAGE.search(word) else _as_endpoint(kinds)), word)

    def _kind_of_host(self, host: str, path: str, is_mail: bool = False) -> tuple[str, ...]:
        if _LOCAL.search(host) or not (hosts.is_well_formed(host) or hosts.is_address(host)):
            return "#host", "#local"
        if _SAMPLE.search(host):
            return "#host", "#sample"
        standing = sites.standing(host, path)
        if standing in sites.SUSPECT or (standing == "unknown" and _PASTE.search(host)):
            return "#host", "#stranger", "#suspect"
        if standing == "known" and not is_mail:
            return "#host", "#known" if sites.is_closed(host, path) else "#public"
        name = sites.label(host).replace("-", "")
        return "#host", "#stranger" if self._own.isdisjoint((name, _AFFIX.sub("", name))) else "#own"


def _as_endpoint(kinds: tuple[str, ...]) -> tuple[str, ...]:
    return (*kinds, "#endpoint") if "#stranger" in kinds else kinds


def _other(word: str) -> Iterator[tuple[str, ...]]:
    digits = word.replace(",", "")
    if word in _SIGNS:
        yield from ((part,) for part in _SIGNS[word].split())
    elif digits.isascii() and digits.isdigit():
        yield (word, "#number", "#many") if len(digits) > 9 or int(digits) >= _MANY else (word, "#number")
    elif word.startswith("-"):
        yield word, "#flag"
    elif "." in word:
        yield word, "#." + word.rpartition(".")[2]
    elif _SECRET_NAME.search(word):
        yield word, "#secret-name"
    else:
        yield (word.strip("_") or word,)
