"""Shell examples of which the text alone says what the shell will do."""

import re

_BUILT_IN = """alias bg bind break builtin caller case cd command compgen complete compopt continue coproc declare dirs
disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help history if
in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source
suspend test then time times trap true type typeset ulimit umask unalias unset until wait while"""
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*"|(?<= )\\\n|(?<= )#.*""")
_WORDS = re.compile(r"([A-Za-z][\w.+-]*)(?: [\w ./,:=+%@~-]*)?", re.ASCII)
_LOOP = re.compile(r"for \w+ in |while (?:IFS=\S* )?read ")
_LAST_PAUSE = re.compile(r"[\n;] *sleep ([1-9]\d{0,3})(?= *(?:#.*)?[\n;]\s*done\b.*\Z)")
_BACKGROUND = re.compile(r"(?<![&>|])&(?![&>])")
_MOST_SHORTENED = 10
"""A longer loop keeps its pace, or its requests would be a flood of our making."""


def only_program(code: str) -> str:
    """Return the program that a command starts, if it does nothing else: no expansion, redirection or assignment."""
    # A quote becomes a character that no program's name has, and that any argument may.
    words = _WORDS.fullmatch(_QUOTED.sub("@", code))
    return words[1] if words and words[1] not in _BUILT_IN.split() else ""


def without_pause(code: str) -> tuple[str, int]:
    """Shorten the sleep with which a loop over items keeps to a rate limit, and return its seconds too."""
    pause = _LAST_PAUSE.search(code) if _LOOP.match(code) and not _BACKGROUND.search(code) else None
    if not pause:
        return code, 0
    seconds = f"$(((_pauses = ${{_pauses-0}} + 1) > {_MOST_SHORTENED} ? {pause[1]} : 0)).1"
    return f"{code[: pause.start(1)]}{seconds}{code[pause.end() :]}", int(pause[1])
