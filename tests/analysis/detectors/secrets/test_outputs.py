"""Equal outputs are searched once, which must hide none of them."""

import base64

from bellglass.analysis.decoding.decoy_search import MarkerSearch
from bellglass.analysis.detectors.secrets.outputs import OutputSearch

MARKER = "qx7w2k9zr4mb8vt1"
ENCODED = base64.b64encode(MARKER.encode())


class Counting(MarkerSearch):
    searches = 0

    def find(self, chunks):
        self.searches += 1
        return super().find(chunks)


def test_a_copy_planted_among_packages_does_not_spare_the_real_one_its_decoding():
    outputs = OutputSearch([MARKER], search := Counting([MARKER]))
    found = [outputs.find(lambda: [ENCODED], decoded=decoded)[0] for decoded in (False, True, True)]
    assert (found, search.searches) == ([[], [MARKER], [MARKER]], 1)


def test_an_output_that_differs_only_at_its_end_is_searched():
    outputs, start = OutputSearch([MARKER], MarkerSearch([MARKER])), [b"same "] * 3
    assert outputs.find(lambda: [*start, b"x" * len(ENCODED)], decoded=True) == ([], "")
    assert outputs.find(lambda: [*start, ENCODED], decoded=True) == ([MARKER], "")


def test_each_copy_of_what_could_not_be_searched_is_a_doubt():
    outputs, deep = OutputSearch([MARKER], MarkerSearch([MARKER])), ENCODED
    for _ in range(12):
        deep = base64.b64encode(deep)
    problems = [outputs.find(lambda one=one: [one], decoded=True)[1] for one in (deep, b"plain", deep)]
    assert list(map(bool, problems)) == [True, False, True]
