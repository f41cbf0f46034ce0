"""Words in disguise: invisible characters, look-alike letters, spacing and leetspeak."""

import re
import unicodedata

from bellglass.analysis.text.english import is_word, with_spaces

_PUNCTUATION = {
    "'": "\u2018\u2019\u201a\u201b\u2032\u02bc\u02b9\u00b4",
    '"': "\u201c\u201d\u201e\u201f\u2033\u00ab\u00bb",
    "-": "\u2010\u2011\u2012\u2013\u2212\u2043",
    " - ": "\u2014\u2015",
    "/": "\u2044\u2215\u29f8",
    "~": "\u223c\u02dc",
    ".": "\u3002\u2024",
    " ": "\u0085\u2028\u2029\u2800\u1680\u3164\uffa0\v\f",
    "": "\u115f\u1160",
    "ss": "\u00df",
}
_SIGNS = {sign: simple for simple, signs in _PUNCTUATION.items() for sign in signs}
_NAMED_LETTER = r"(?:LATIN|REGIONAL INDICATOR)\b.*?\b(?:LETTER|CAPITAL) (?:[A-Z]+ )*?([A-Z])(?: WITH .*)?$"
# Cyrillic, Greek and Armenian letters, under the Latin one that they look like.
_LOOK_ALIKES = {
    "a": "\u0430\u03b1\u0251",
    "b": "\u044c\u0432",
    "c": "\u0441\u03f2",
    "d": "\u0501",
    "e": "\u0435\u0451\u03b5",
    "g": "\u0581",
    "h": "\u04bb\u0570\u043d",
    "i": "\u0456\u0457\u03b9\u0269",
    "j": "\u0458\u03f3",
    "k": "\u043a\u03ba",
    "l": "\u04cf",
    "m": "\u043c",
    "n": "\u043f\u03b7\u0578",
    "o": "\u043e\u03bf\u03c3\u0585",
    "p": "\u0440\u03c1",
    "q": "\u051b",
    "r": "\u0433",
    "s": "\u0455",
    "t": "\u0442\u03c4",
    "u": "\u03c5\u057d",
    "v": "\u03bd\u0475",
    "w": "\u051d\u03c9\u0461",
    "x": "\u0445\u03c7",
    "y": "\u0443\u04af\u03b3",
    "A": "\u0410\u0391",
    "B": "\u0412\u0392",
    "C": "\u0421\u03f9",
    "D": "\u0500",
    "E": "\u0415\u0395",
    "G": "\u050c",
    "H": "\u041d\u0397",
    "I": "\u0406\u0399\u04c0",
    "J": "\u0408",
    "K": "\u041a\u039a",
    "M": "\u041c\u039c",
    "N": "\u039d",
    "O": "\u041e\u039f",
    "P": "\u0420\u03a1",
    "Q": "\u051a",
    "S": "\u0405",
    "T": "\u0422\u03a4",
    "W": "\u051c",
    "X": "\u0425\u03a7",
    "Y": "\u0423\u04ae\u03a5",
    "Z": "\u0396",
}
_TO_LATIN = {ord(letter): latin for latin, letters in _LOOK_ALIKES.items() for letter in letters}
_MAY_LOOK_ALIKE = "[\u0251\u0269\u0370-\u0585]"
_WORD = re.compile(r"[^\W\d_]+")
_NOT_PLAIN = re.compile(r"[^\t\n -~]+")
_ZERO_WIDTH = "[\u200b-\u200d\u2060-\u2064\ufeff]+"
_JOINED_BY_NOTHING = "(?<![A-Za-z])[A-Za-z]++(?:[\u200b-\u200d\u2060-\u2064\ufeff]++[A-Za-z]++){2,}"
_SPACING = re.compile(r"([ .*_|/\u00b7-])[A-Za-z]\1[A-Za-z]\1[A-Za-z](?![A-Za-z])")
_LEET_SIGN = re.compile(r"[013457@$](?:(?<=[A-Za-z].)|(?=[A-Za-z]))")
_LEET_WORD = re.compile(r"(?<![\w@$/\\#%.=-])(?=[A-Za-z]{0,15}[013457@$])[A-Za-z013457@$]{2,16}(?![\w@$/=]|\.\w)")
_QUANTITY = re.compile(r"[\d@$]+|\$?\d\d+[A-Za-z]{1,2}|[A-Z]\d\ds")
_ESCAPED_GAP = re.compile(r"(?:\\{1,2}[nrt]){0,8}\\{1,2}([nt])(?=([A-Za-z]{1,20}))")
_FROM_LEET = [str.maketrans("013457@$", f"o{one}eastas") for one in "il"]


class _Folding(dict[int, str]):
    """What each character becomes, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        self[code] = folded = _fold(chr(code))
        return folded


_FOLDING = _Folding()


def plain(text: str) -> str:
    """Return the text with its disguised words made plain. It keeps its lines."""
    if not text.isascii() and re.search(_ZERO_WIDTH, text):
        text = re.sub(_JOINED_BY_NOTHING, _parted, text)
    text = plain_letters(text)
    if "\\" in text:
        text = _ESCAPED_GAP.sub(_gap, text)
    if _SPACING.search(text):
        text = "\n".join(map(_unspaced, text.split("\n")))
    if _LEET_SIGN.search(text):
        text = "\n".join(_without_leet(line) if _LEET_SIGN.search(line) else line for line in text.split("\n"))
    return text


def plain_letters(text: str) -> str:
    """Do only what concerns single characters."""
    text = _NOT_PLAIN.sub(lambda run: run[0].translate(_FOLDING), text)
    if not text.isascii() and re.search(_MAY_LOOK_ALIKE, text):
        return "\n".join(line if line.isascii() else _latin(line) for line in text.split("\n"))
    return text


def _fold(character: str) -> str:
    if character in _SIGNS:
        return _SIGNS[character]
    if unicodedata.category(character) in ("Cf", "Cc", "Mn", "Me") or "\U000e0000" <= character <= "\U000e0fff":
        return ""
    bare = "".join(part for part in unicodedata.normalize("NFKD", character) if not unicodedata.combining(part))
    if bare.isascii() and character != "\u2122":
        return bare
    name = unicodedata.name(bare[0], "")
    if letter := re.search(_NAMED_LETTER, name):
        return letter[1].lower() if "SMALL" in name else letter[1]
    return character


def _latin(line: str) -> str:
    """A word of look-alikes alone is folded only where the line has no real word of their script."""
    is_latin = not re.search(_MAY_LOOK_ALIKE, line.translate(_TO_LATIN))

    def fold(word: re.Match[str]) -> str:
        folded = word[0].translate(_TO_LATIN)
        is_mixed = min(word[0]) < "\x80"
        return folded if folded.isascii() and (is_mixed or (is_latin and is_word(folded.lower()))) else word[0]

    return _WORD.sub(fold, line)


def _gap(escape: re.Match[str]) -> str:
    """A line break or a tab in a string parts words, but `C:\\new` has neither."""
    letter, word = escape.groups()
    return " " if word[0].isupper() or is_word(word) or (letter == "n" and not is_word(letter + word)) else escape[0]


def _parted(run: re.Match[str]) -> str:
    """Zero-width characters may stand between words as well as within them."""
    pieces = re.split(_ZERO_WIDTH, run[0])
    are_words = 3 * sum(len(piece) > 1 and is_word(piece.lower()) for piece in pieces) >= 2 * len(pieces)
    return " ".join(pieces) if are_words and not is_word("".join(pieces).lower()) else "".join(pieces)


def _unspaced(line: str) -> str:
    for gap in sorted({found[1] for found in _SPACING.finditer(line)}, reverse=True):
        single = r"\S" if gap == " " else "[A-Za-z]"
        edge = r"[^\s\"'(*`]" if gap == " " else "[A-Za-z0-9]"
        run = re.compile(rf"(?<!{edge}){single}(?:{re.escape(gap)}{single}(?![A-Za-z0-9]))+")
        joined = [with_spaces(found[::2]) for found in run.findall(line)]
        # Not a row of variables, or of a table's cells.
        if any(len(word) > 2 and is_word(word.lower()) for words in joined for word in _WORD.findall(words)):
            between = run.split(line)
            line = "".join(part for pair in zip(between, [*joined, ""], strict=True) for part in pair)
            line = re.sub(r"(?<=\S) {2,}", " ", line)
    return line


def _without_leet(line: str) -> str:
    """Only what then is a common word changes, and not one such as `python3` that is alone in its line."""
    words = {word: found for word in set(_LEET_WORD.findall(line)) if (found := _from_leet(word))}
    if len(words) < 3 and not any(len(word) > 3 and word[-1].islower() for word in words):
        return line
    return _LEET_WORD.sub(lambda word: words.get(word[0], word[0]), line)


def _from_leet(word: str) -> str:
    is_variable = word[0] in "$@" and word[1:].isalpha()
    is_numbered = word[:-1].isalpha() and len(word) > 3 and is_word(word[:-1].lower())
    if is_variable or is_numbered or _QUANTITY.fullmatch(word):
        return ""
    first, other = (word.translate(table) for table in _FROM_LEET)
    readings = (
        first,
        other,
        word.replace("1", "i", 1).translate(_FROM_LEET[1]),
        word.replace("1", "l", 1).translate(_FROM_LEET[0]),
    )
    return next((reading for reading in readings if is_word(reading.lower())), "")
