"""Reading the user's variables. No message repeats a value."""

import os
import re

from bellglass.errors import BellglassError


def first_set(*names: str) -> str:
    """Return the name of the first that is set, or an empty string."""
    return next((name for name in names if value_of(name)), "")


def value_of(name: str) -> str:
    return os.environ.get(name, "").strip()


def label(what: str, *names: str, default: str = "") -> str:
    """Return a region, project or the like, which becomes part of the address that gets the secret."""
    if not (name := first_set(*names)):
        if default:
            return default
        raise BellglassError(f"{names[0]} is not set", f"Set it to {what}")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", value_of(name)):
        raise BellglassError(f"{name} is not {what}", "Use only letters, digits and hyphens")
    return value_of(name)
