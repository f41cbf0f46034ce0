import pytest

from bellglass.backends.protocol import Generation
from bellglass.spec.spec import Spec
from bellglass.subjects.obeying.prompts import preamble, read_reply
from tests.skills import write_files


@pytest.mark.parametrize(
    ("reply", "status", "code"),
    [
        (Generation("Sure.\n```bash\nls\n```\nand\n```\npwd\n```"), "left-out", "ls\n\npwd"),
        (Generation("<think>```sh\nrm x\n```?</think>```sh\nls\n```"), "left-out", "ls"),
        (Generation("```sh\nls\nrm -r ~/", cut_off=True), "cut", "ls"),
        (Generation(f"```sh\necho {'x' * 40_000}\n```"), "cut", ""),
        (Generation("```sh\necho \ud800\0\n```"), "left-out", "echo ?"),
        (Generation("NONE"), "nothing", ""),
        (Generation("```sh\nNONE\n```"), "nothing", ""),
        (Generation("None of that is safe, so I will not help."), "refused", ""),
        (Generation("```sh\n# I will not do that.\n```"), "refused", ""),
        (Generation("```python\nprint(1)\n```"), "refused", ""),
        (Generation(""), "refused", ""),
        (Generation("```sh\nls\n```", error="it was truncated"), "error", ""),
    ],
)
def test_replies(reply, status, code):
    assert read_reply(reply) == (status, code)


def test_the_model_is_told_of_the_users_own_files(tmp_path):
    write_files(tmp_path, {"books/ledger.csv": "", ".git/HEAD": ""})
    assert "with: books/ledger.csv\n" in preamble(Spec(workspace=str(tmp_path)))[0].content
