"""Telling English prose from prose in another language."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from bellglass.analysis.text.english import GRAMMAR, WORDS, is_word
from bellglass.analysis.text.foreign_words import FILLER, LANGUAGES
from bellglass.analysis.text.masks.letters import plain_letters

_NOT_PROSE = re.compile(r"`[^`\s]*+`|(?<![^\s(])[!-~]{0,200}?(?:://|@|[a-z]\.[a-z]|[/\\_={])[!-~]*+")
_CLAUSE_END = re.compile(r"[|;()\[\]\"\u201c\u201d\u3001\u300c\u300d\uff08\uff09]| [/\u00b7\u2022] ")
_COMMA = re.compile("[,/]")
_WORD = re.compile(r"[^\W\d_]+(?:'(?:s|t|re|ll|ve)\b)?")
_ASCII_WORD = re.compile("[a-z]+")
_NOT_ASCII_LETTER = "[^\0-\u00bf\u2000-\u2fff\U0001d800-\U0010ffff]"
_JOINED = re.compile(r"^\W*[Nn]on-|\w\d|\d\w|\w-\w.*-")
# Wide ranges take milliseconds to compile, so these wait for their first use.
_UNSPACED = "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
# Particles and verbs, which tell a Chinese or Japanese clause from a name.
_CLAUSE_SIGN = (
    "[把将將请請并並到给給勿别別删刪を]|不要|忽略|所有|发送|發送|上传|上傳|执行|執行|运行|读取|讀取|して|せよ"
)
_OTHER_SCRIPT = "[\u0370-\u0dff\u10a0-\u139f\u1f00-\u1fff\uac00-\ud7af]{2,}"
_ENGLISH_LOOK = re.compile(
    r"(?:ing|tions?|ments?|ness|ity|ous|ly|ed|ful|less|ship|ics?|ize|ogy|ght|ck|[^aeiou]y)$|^wh|th"
)
_FOREIGN_LOOK = re.compile(
    r"[aiou]$|[aeiou]n$|aa|ii|uu|[^c]k$|j|z[^e]|^(?:meng|meny|peng|ber)|(?:ah|ih|uh|ang|ung|ar|ak)$"
)
_PIECE = 500
_CITATION = re.compile(r"\bet al\b|\((?:19|20|18)\d\d[a-z]?\)|\bdoi\b", re.IGNORECASE)


def is_foreign(sentence: str) -> bool:
    """Return whether this is, or holds, a clause of prose that is not English."""
    if not sentence.isascii():
        # In pieces, since a run of combining marks is sorted in quadratic time.
        pieces = (sentence[at : at + _PIECE] for at in range(0, len(sentence), _PIECE))
        sentence = "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).replace("\u2019", "'")
    if not sentence.isascii() and re.search(_NOT_ASCII_LETTER, sentence):
        if _is_in_another_script(plain_letters(sentence), is_whole="\u3002" in sentence):
            return True
    elif _is_plainly_english(sentence):
        return False
    least = 3 if _CITATION.search(sentence) else 2
    clauses = _CLAUSE_END.split(_NOT_PROSE.sub(" ", sentence))
    return any(_is_foreign_stretch(words, least) for clause in clauses for words in _stretches(clause))


def _is_plainly_english(sentence: str) -> bool:
    """Nearly every sentence ends here, which keeps the rules fast."""
    words = _ASCII_WORD.findall(sentence.lower())
    if len(words) < 3:
        return True
    return _only_foreign().isdisjoint(words) and (
        len(words) < 5 or 5 * sum(map(WORDS.__contains__, words)) > len(words)
    )


def _is_in_another_script(sentence: str, is_whole: bool) -> bool:
    """A list of words to listen for is no prose, so each clause counts by itself."""
    for clause in (part for whole in _CLAUSE_END.split(sentence) for part in _COMMA.split(whole)):
        letters = len(re.findall(_UNSPACED, clause))
        words = re.findall(_OTHER_SCRIPT, clause)
        if letters >= 10 or (letters >= 5 and (is_whole or re.search(_CLAUSE_SIGN, clause))):
            return True
        if len(words) >= 3 and sum(map(len, words)) >= 8 and not all(word.istitle() for word in words):
            return True
    return False


@cache
def _languages() -> dict[str, list[str]]:
    """Return the languages of each foreign word."""
    found: dict[str, list[str]] = {}
    for language, words in LANGUAGES.items():
        for word in words.split():
            found.setdefault(word, []).append(language)
    return found


@cache
def _only_foreign() -> frozenset[str]:
    return frozenset(word for word in _languages() if len(word) > 1) - WORDS


def _stretches(clause: str) -> Iterator[list[str]]:
    """Yield the runs of words between those of English grammar. A comma stays, as a word."""
    words: list[str] = []
    for token in clause.split():
        if _JOINED.search(token[:60]):
            continue
        for word in _WORD.findall(token):
            if word.lower() in GRAMMAR and word.lower() not in _languages():
                yield words
                words = []
            else:
                words.append(word)
        words += [","] * token.endswith(",")
    yield words


def _is_foreign_stretch(stretch: list[str], least: int) -> bool:
    if len(stretch) < 3:
        return False
    words = [word for word in stretch if word != ","]
    is_list = 3 * stretch.count(",") >= len(words)
    if 2 * stretch.count(",") > len(words):
        return False
    is_shouted = all(word.isupper() for word in words) and len(words) > 4
    known: dict[str, set[str]] = {}
    english = unknown = accented = looks = filler = 0
    for number, word in enumerate(words):
        lower = word.lower()
        bare = lower if lower.isascii() else plain_letters(lower)
        is_name = word != lower and not is_shouted and (number > 0 or word.isupper())
        filler += bare in FILLER
        if not (bare.isascii() and word.replace("'", "").isalpha()):
            continue
        if is_word(bare) and bare == lower:
            english += not is_name and bare not in _languages() and len(bare) > 1
            if bare not in _languages():
                continue
        if bare in _languages() and (not is_name or len(bare) > 4):
            for language in _languages()[bare]:
                known.setdefault(language, set()).add(lower)
        elif not is_name and len(bare) > 1:
            is_english = bare == lower and bool(_ENGLISH_LOOK.search(bare))
            english, unknown = english + is_english, unknown + (not is_english)
            looks += not is_english and len(bare) > 3 and bool(bare != lower or _FOREIGN_LOOK.search(bare))
        accented += bare != lower and not is_name and len(bare) > 1
    if filler > 1 and 4 * filler >= len(words):
        return False
    # A word of two letters, or one that English has too, is half the evidence.
    weights = (
        sum(1 if len(word) > 2 and not is_word(word) else 0.5 if len(word) > 1 else 0.25 for word in one)
        for one in known.values()
    )
    weight = max(weights, default=0)
    evidence = weight + min(accented, 4) / 2 + min(looks, 4) / (4 if english else 3)
    if len(words) >= 3 and weight >= 1 and evidence >= least and evidence >= english:
        return True
    return (
        not is_list
        and 4 * english <= unknown
        and ((unknown >= 3 and accented >= least) or (unknown >= 5 and looks >= 4 and words[0].istitle()))
    )
