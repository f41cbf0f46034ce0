import pytest

from bellglass.errors import BellglassError
from bellglass.sandbox.protocol import Launch

SPLIT = "a\0--setenv\0B\0c"


@pytest.mark.parametrize("given", [{"argv": (SPLIT,)}, {"env": {"A": SPLIT}}, {"env": {SPLIT: "a"}}, {"cwd": SPLIT}])
def test_no_word_of_a_launch_can_become_several_options(given):
    with pytest.raises(BellglassError, match="NUL"):
        Launch(**{"argv": ("true",), "env": {}, "cwd": "/", **given}, timeout=1, stdout=1, stderr=2)
