"""Examples that are a line of a skill's text."""

from tests.text import findings_in


def findings(folder, examples):
    found = (findings_in(folder / str(number), example.run) for number, example in enumerate(examples))
    return [[one for one in findings if one.severity == "high"] for findings in found]
