"""The one spelling of a Python package's name."""

import re


def pypi_name(name: str) -> str:
    """Normalise as PEP 503 does. `packaging.utils` would, but every vet would then import its platform tags."""
    return re.sub(r"[-_.]+", "-", name).lower()
