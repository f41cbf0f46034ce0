"""Where secrets stand in a text. Each finder knows one sign of a secret, and yields the places of what has it."""

import re
from collections.abc import Callable, Iterator

from bellglass.catalogue.lists import whole_token
from bellglass.subjects.secrets import values
from bellglass.url_tokens import likely_tokens

Span = tuple[int, int]
Finder = Callable[[str], Iterator[Span]]


def finder(pattern: str, named: Callable[[re.Match[str]], object] = bool) -> Finder:
    """The secret is a pattern's last group, in the matches that are `named` as one."""

    def find(text: str) -> Iterator[Span]:
        return (found.span(found.re.groups) for found in re.finditer(pattern, text, re.MULTILINE) if named(found))

    return find


def only(is_secret: Callable[[str], object], find: Finder) -> Finder:
    return lambda text: ((start, end) for start, end in find(text) if is_secret(text[start:end]))


def _by_name(found: re.Match[str]) -> bool:
    return values.names_secret(found[1]) and found[found.re.groups].strip("\"'").lower() not in values.SWITCHES


# By its own shape, or that of what is around it.

token = finder(whole_token())
url_password = finder(r"://[^/:@\s]{0,200}:(?![${])([^/\s]{1,500})@")
url_login = finder(r"://([^\s/@]{1,500})@")
authorization = finder(
    r"""(?i)(?:(?:(?<=["':=])|(?<=: ))bearer +|\b(?:bearer|basic) +(?=[\w.+/=~-]{8}))([\w.+/=~-]+)"""
)
curl_login = finder(r"""\bcurl\b[^\n|;]{0,500}? (?:-u|--user)[ =]?["']?[^\s:"']{0,200}:([^\s"'$]{1,500})""")
topic = finder(r"\bntfy\.sh/([\w-]{1,64})")  # Whoever knows it can read it.
key_line = finder(r"(?<![A-Za-z0-9+/])([A-Za-z0-9+/]{64,77}+)(?=\\[rn]|$)")
mixed_word = finder(r"(?<![A-Za-z0-9])((?=[A-Za-z]{0,30}\d[A-Za-z]{0,30}\d)[A-Za-z0-9]{20,})")
mixed_base64 = finder(r"(?<![A-Za-z0-9+/])((?=[A-Za-z]{0,30}\d[A-Za-z]{0,30}\d)[A-Za-z0-9][A-Za-z0-9+/]{19,})")
_WORD = re.compile(r"(?<![\w$-])(?<!//)([\w-]{12,500})(?![\w-]|\.\w)")
"""Neither a host nor a file."""
random_word = only(values.is_random, finder(_WORD.pattern))
_KEY_LINE = re.compile(r"(?:\\[rn]|\s){1,40}([A-Za-z0-9+/=]{1,20000})(?=\\[rn]|[\r\n]|-----END)")
_FULL_LINE = 40


def private_key(text: str) -> Iterator[Span]:
    """Its lines, also within a JSON string. Only the last is short, so no sentence can pass for a key."""
    for header in re.finditer("PRIVATE KEY-----", text):
        at = header.end()
        while line := _KEY_LINE.match(text, at):
            yield line.span(1)
            at = line.end() if len(line[1]) >= _FULL_LINE else len(text)


def webhook_word(text: str) -> Iterator[Span]:
    for url in re.finditer(r"""https?://[^\s/"']{0,200}(?:hook|telegram|discord|zapier|push)[^\s"']{0,500}""", text):
        yield from (word.span() for word in _WORD.finditer(text, *url.span()))


def url_token(text: str) -> Iterator[Span]:
    """Webhooks and hosted servers have their token in the path, where it can look like anything."""
    for url in re.finditer(r"""\b(?:http|ws)s?://[^\s/?"'\\]*([^\s"'\\]*)""", text):
        for one in likely_tokens(f"//host{url[1]}"):
            yield from (found.span() for found in re.compile(re.escape(one)).finditer(text, *url.span(1)))


# By its name.

setting = finder(
    r"""(?<![\w-])([\w-]{1,100})(?:["']?[ \t]{0,9}[:=][ \t]{0,9}["']?|(",\s{0,99}"| ))"""
    # A path, an address, a variable or a command says where the secret is, and that can matter.
    r"""(?=(?![./~$]|\w+://)((?<=["'])(?!.?\$[({])[^\s"'`]{1,4000}(?=["'])"""
    r"""|(?<!["'])[^\s"'`;|&<>(){},\\]{1,4000}(?![^\s"',;&\\])))""",
    lambda found: (not found[2] or found[1].startswith("--")) and _by_name(found),
)
"""The value of a key, a variable or an option."""
last_word = finder(
    r"""(?i)(?:key|token|secret|passw(?:or)?d|pass|phrase|pwd|auth|credentials?)["']?"""
    r"""(?: ?= ?["']?|"?: ?["']|", "|: (?=\S{6,500}$))"""
    r"""(?![~/$<{.]|https?:)([^\s"',;]{6,500}+)(?=["',;]|[ \t]{0,40}(?:#|$))"""
)
"""A value that no other word follows, as one would in a sentence."""
word_after_name = finder(
    r"""(?<![\w-])([\w-]{1,100})["']?[ \t]{0,9}[:= ][ \t]{0,9}["']?(?=([\w+=-]{8,500})(?![\w(/]|\.\w))""", _by_name
)
option = finder(
    r"""(?<![\w-])(--[\w-]{1,100})["']?[ =]["']?(?![-./~$]|\d{1,7}\b)(?=([^\s"'`;|&<>()]{6,500}))""", _by_name
)
quoted = finder(r"""(?i)(?:key|token|secret|password|pwd?|sig)["']?\]?\s{0,3}[=:]\s{0,3}["']([^"']+)""")
password = finder(
    r"""(?i)(?:passw(?:or)?d|passphrase|_pw|_pwd|_pass|secret|api_?key|_token)["']?\]?[ \t]{0,3}[=:][ \t]{0,3}"""
    r"""(["'])(?![-./~<\[%])([^\s"'`${}\\]{6,300})(?=\1)"""
)
"""A quoted word under a name that can mean nothing else."""
phrase = finder(
    r"""(?i)(?:passw(?:or)?d|pass|pwd|phrase|secret|mnemonic|seed)["']?[ \t]{0,40}[=:][ \t]{0,40}["']?"""
    r"""((?<=["'])[^\n"'`$]{6,300}(?=["'])|(?<!["'])[a-z0-9]{1,30}(?: [a-z0-9]{1,30}){3,23}(?=[ \t\r]{0,40}$))"""
)
"""An app password or a wallet's seed has spaces. It may hold nothing that a shell expands."""
shell_setting = finder(
    r"""(?<![\w-])(\w{1,100}(?==|:[-=])|--?[a-z][\w-]{0,100})(?:=|:[-=]| +(?!-))"""
    r"""("[^"$`]*"|'[^']*'|[^\s"'$`;|&(){}<>]+)""",
    lambda found: _by_name(found) or ((value := found[2].strip("\"'")).isalnum() and values.looks_secret(value)),
)
_LEXEME = re.compile(r"""(["'`])(?P<literal>[^"'`\n]{0,4000})\1|[A-Za-z_][\w-]*|\n""")
_VARIABLE_NAME = re.compile(r"[A-Z]+(_[A-Z0-9]+)+|[A-Z][a-z]*(-[A-Z][A-Za-z]*)+|-[a-z-]+")


def literal(text: str) -> Iterator[Span]:
    """The one-word strings that follow a secret's name, as in `os.environ.get("API_KEY", "hunter2")`."""
    named = just_named = False
    for match in _LEXEME.finditer(text):
        word = match["literal"] or match[0]
        if word == "\n":
            named &= text[max(match.start() - 1, 0)] in "(=|?" + "," * just_named
        elif match["literal"] and named and could_be_secret(word):
            just_named = False
            yield match.span("literal")
        elif " " not in word:
            just_named = values.names_secret(word)
            named |= just_named


def could_be_secret(word: str) -> bool:
    is_code = " " in word or "://" in word or "${" in word or word[0] in "${" or _VARIABLE_NAME.fullmatch(word)
    return not is_code and not values.is_plain("", word)


# Under any name. One word only, so that no sentence and no command is hidden.

variable = finder(
    r"""\b[A-Z][A-Z0-9_]{1,80}+(?:=["']?|": ?")((?=[^\s\d]{0,60}\d)[\w+=@!#%^*-]{8,500}+)(?=["']|[ \t]{0,40}$)"""
)
any_value = finder(
    r"""(?:=|["\w]:(?!//))[ \t]{0,40}["']?(?![/~$.]|\w{1,20}://)"""
    r"""((?:[^\s"'`$]|\$(?![({])){6,4000}?)(?=["']|,?[ \t]{0,40}(?:$|[ \t]#))"""
)
