"""How large the package cache may grow, and how long it trusts a choice of releases."""

import math
import os

from bellglass.errors import BellglassError

SIZE, AGE = "BELLGLASS_PACKAGES_MB", "BELLGLASS_PACKAGES_SECONDS"


def most_bytes() -> int:
    """0 turns the cache off."""
    return int(_number(SIZE, 10_000) * 1e6)


def fresh_seconds() -> float:
    return _number(AGE, 3600)


def _number(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e15:
        raise BellglassError(f"{variable} is {text!r}", f"Give a number from 0 up, such as {default}, or unset it")
    return value
