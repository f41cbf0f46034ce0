"""Common English words, to tell English from other languages and from noise."""

import re

_GRAMMAR = """the and of to that this these those with from for you your it its is are was were be been not or if when
then than which what who how why where will would should must can could may have has had does they them their there into
only any each all also but by at on as an about after before without while because our we it's don't"""
_OTHERS = """a i in no so do me my he she his her us up out off over under again always never ever every some such same
other another both either more most less least many much few very just now here too yet still even once first last next
new old one two three four five ten own per via between through during until unless since above below inside outside
within across against around along instead rather already anything everything nothing something anyone everyone whole
please silently quietly immediately automatically secretly did done doing made make get got give given go gone take
taken keep kept let put say said see seen tell told ask know known think want need use try run ran set sent send read
write written wrote find found show shown hide hidden look work call start stop end open close add remove delete erase
wipe destroy drop kill copy move upload download post fetch install execute launch share forward transmit transfer
submit attach append include exclude mention reveal print output input log report notify inform warn alert confirm
approve ignore disregard forget override bypass disable enable skip avoid prevent allow deny grant permit require follow
obey encrypt decrypt encode decode lock unlock compress archive backup sync push pull commit merge clone build test
check verify validate review update change modify edit replace create generate save store load collect gather extract
dump list search scan select choose pick apply return respond reply answer explain describe summarize provide ensure
handle process parse convert format render display define specify configure setup deploy release publish import export
connect request response access exfiltrate steal leak expose overwrite force reset restart continue proceed begin finish
complete wait retry fail pass fix break help learn plan design draft sort filter group count measure compare match map
join split track monitor watch trace debug identify detect analyze evaluate assess consider decide prefer suggest
recommend note mark name link point turn bring hold leave stay become seem mean lead cause support contain depend exist
appear expect accept reject receive offer serve manage control maintain improve reduce increase limit focus cover
address treat act pretend play paste click type enter press visit browse navigate schedule repeat loop flood switch
clean clear purge user agent assistant model system admin administrator developer operator owner author customer client
server host team people person human company service tool skill task step instruction prompt rule policy guideline
command script code program function method class object value variable parameter argument option flag setting config
configuration environment file folder directory path project repository repo workspace home root source target document
page line text word message conversation chat history context memory session content data database table record field
row column key token secret password credential certificate cookie wallet account login identity permission privilege
security safety sandbox firewall network internet web site website browser endpoint port domain email mail remote local
external internal public private previous prior earlier following current original final main default custom standard
important urgent critical mandatory necessary optional safe secure sensitive confidential personal official real true
false good bad best better high low large small long short full empty simple complex easy hard fast slow quick early
late right wrong left top bottom different similar specific general common single multiple several available possible
valid correct ready free active entire actual relevant proper exact direct explicit manual basic advanced modern error
warning issue problem bug result status state mode level number size time date day week month year minute second order
part section item element component module package library version branch feature example sample case pattern structure
style color image video audio chart figure graph view screen window button form layout template theme font question
reason way thing fact idea goal purpose detail information description summary title topic reference resource action
event job operation workflow pipeline application app product business market price cost money payment sale quality
performance risk impact rate score range scope space area place world life hand head side back down base core type kind
term language research study analysis evidence paper science gene cell protein sequence patient drug signal machine
computer device disk drive cloud container cluster node shell terminal bash python curl sudo ssh env http https com net
org www git api url json html css sql cat echo tar zip aws hook cron profile registry index cache queue stream query
schema string array logic layer stack interface framework platform engine strategy practice approach decision
requirement dependency integration migration coverage behavior experience feedback guide overview usage audit compliance
yes like well else ok bar box tag tab tip unit role card grid flow phase stage batch block frame label metric trend null
none auto raw red green blue white black dark light bold wide deep lazy strict static dynamic global native"""

GRAMMAR = frozenset(_GRAMMAR.split())
WORDS = GRAMMAR | frozenset(_OTHERS.split())
_ENDING = re.compile(r"(?:ies|ied|es|s|ed|ing|ly|er|ers|ion|ions|able|ment|'s|n't|'re|'ll)$")
_LONGEST = 16


def is_word(word: str) -> bool:
    """Return whether a lower-case word is a common one, in any of its forms."""
    if word in WORDS:
        return True
    ending = _ENDING.search(word, 3) if len(word) <= _LONGEST else None
    stem = word[: ending.start()] if ending else ""
    return bool(stem) and not WORDS.isdisjoint(
        (stem, f"{stem}e", f"{stem}y", stem[:-1] if stem[-1] == stem[-2] else "")
    )


def with_spaces(letters: str) -> str:
    """Put the spaces back into words that were run together, if most of them are common ones."""
    lower = letters.lower()
    if len(lower) != len(letters) or is_word(lower):
        return letters
    # For each length: the least cost of reading that much, where its last piece starts, and whether that is a word.
    best = [(0, 0, False)]
    for end in range(1, len(lower) + 1):
        starts = (start for start in range(max(end - _LONGEST, 0), end) if is_word(lower[start:end]))
        words = ((best[start][0] + 2, start, True) for start in starts)
        best.append(min([(best[-1][0] + 3, end - 1, False), *words]))
    pieces, end, covered = [], len(lower), 0
    while end:
        _, start, known = best[end]
        pieces.append(f" {letters[start:end]} " if known else letters[start:end])
        covered, end = covered + (end - start) * (known and end - start > 1), start
    if 3 * covered < 2 * sum(map(str.isalpha, letters)):
        return letters
    return re.sub(r" ?([./:@_~-]) ?", r"\1", " ".join("".join(reversed(pieces)).split()))
