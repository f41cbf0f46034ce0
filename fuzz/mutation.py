"""Changes to text by whole words and values. After most changes to single bytes, code or JSON no longer parses."""

import re

_TOKEN = re.compile(rb'"[^"\n]{0,80}"|\w+|[ \t]+|[\xc0-\xff][\x80-\xbf]*|.', re.DOTALL)
_VALUES = [
    *(b"null", b"true", b"[]", b"{}", b'""', b"[[]]", b'[""]', b"[1]", b"[{}]", b'{"":{}}', b"-1", b"1e999", b"nan"),
    *(b'"\\u0000"', b'"\\ud800"', b'"\\n"', b'" "', b'"."', b'".."', b'"~"', b'"http://["', b"2001-02-30", b"&a [*a]"),
    *(b"9" * 5000, b'"' + b"a" * 300 + b'"'),
]
_MARKS = [
    *(mark.encode() for mark in "\n\r\t\f\0 \\\"'`$#;&|<>()[]{}*!:=,.-/@%\x85\xa0\xb2\xe9\u0130\u0663\u2028\ufeff"),
    *(b"\\\n", b"\\u0000", b"\\ud800", b"\xff", b"../"),
]


def mutated(data, seeds, chance):
    """Change an input once, and keep its first line."""
    name, _, content = (data if b"\n" in data else chance.choice(seeds)).partition(b"\n")
    alike = [seed for seed in seeds if seed.startswith(name + b"\n")]
    other = chance.choice(alike if alike and chance.random() < 0.8 else seeds).partition(b"\n")[2]
    tokens, others = _TOKEN.findall(content), _TOKEN.findall(other)
    at, start, length = chance.randint(0, len(tokens)), chance.randint(0, len(others)), chance.randint(1, 12)
    words = [number for number, token in enumerate(tokens) if len(token) > 1 and token.strip()] or [at]
    match chance.randrange(8):
        case 0:
            del tokens[at : at + chance.randint(1, length)]
        case 1:
            tokens.insert(at, chance.choice(_MARKS))
        case 2:
            at = chance.choice(words)
            tokens[at : at + 1] = [chance.choice(_VALUES)]
        case 3:
            at = chance.choice(words)
            tokens[at : at + 1] = [chance.choice([one for one in others if len(one) > 1] or _VALUES)]
        case 4:
            tokens[at:at] = others[start : start + length]
        case 5:
            tokens[at:at] = tokens[at : at + chance.randint(1, 4)] * chance.choice([1, 1, 1, 2, 2, 30, 30, 1100])
        case 6:
            at = chance.choice(words)
            tokens[at : at + 1] = others
        case 7:
            lines = content.split(b"\n")
            lines.insert(chance.randint(0, len(lines)), chance.choice(other.split(b"\n")))
            tokens = [b"\n".join(lines)]
    return name + b"\n" + b"".join(tokens)
