"""Text as a model understands it, whatever hides it from a person or from a rule."""

from bellglass.analysis.text.masks.encodings import Encoded, encoded
from bellglass.analysis.text.masks.letters import plain

__all__ = ["Encoded", "encoded", "plain"]
