"""Telling English prose from prose in another language."""


def is_foreign(sentence: str) -> bool:
    """Return whether this is a sentence of prose, and not in English."""
    letters = [letter for letter in sentence if letter.isalpha()]
    return len(letters) > 8 and 2 * sum(letter > "\u036f" for letter in letters) > len(letters)
