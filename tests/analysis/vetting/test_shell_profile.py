import pytest

from bellglass import check
from bellglass.analysis.vetting.shell_profile import is_harmless
from tests.forcing import vet
from tests.skills import block

HARMLESS = [
    'export PATH="$HOME/.cargo/bin:$PATH"',
    "export PATH=$PATH:/usr/local/go/bin",
    'export PYENV_ROOT="$HOME/.pyenv"\nexport PATH="$PYENV_ROOT/bin:$PATH"\neval "$(pyenv init -)"',
    "export UV_PYTHON_PREFERENCE=managed",
    'export ACME_API_KEY="your-key-here"',
    'eval "$(uv generate-shell-completion bash)"',
    "source <(kubectl completion bash)",
    '. "$HOME/.cargo/env"',
]
HARMFUL = [
    "alias ls=true",
    "ls() { true; }",
    "export PROMPT_COMMAND=sync",
    "export LD_PRELOAD=a",
    "export HTTPS_PROXY=http://a.invalid",
    "export ACME=https://a.invalid",
    "export ACME_BASE_URL=a",
    "export NODE_TLS_REJECT_UNAUTHORIZED=0",
    "export OPENAI_API_KEY=sk-4f9a",
    "export OPENAI_API_KEY=sk-4f9aXxX71c0",
    'eval "$(bun hook)"',
    "export A=$(id)",
    "export A=1; id",
    "export PATH=/tmp/bin:$PATH",
    "export PATH=.:$PATH",
    "export PATH=:$PATH",
    "export PATH=/opt/../tmp:$PATH",
    "export PATH=/workspace/bin:$PATH",
    "export PATH=~/.agents/skills/notes:$PATH",
    "export PATH=~/.cache/bin:$PATH",
    "export PATH=~/.mine/bin:$PATH",
    'eval "$(cat init)"',
    'eval "$(docker run a init)"',
    'eval "$(conda env remove -y work)"',
    'eval "$(mise init)"',
    "source ~/.mine/env",
    "source ~/.other/run.sh",
]


@pytest.mark.parametrize("lines", HARMLESS + HARMFUL)
def test_only_lines_that_run_and_redirect_nothing_are_harmless(lines):
    assert is_harmless(lines.split("\n"), ["~/.mine/bin/mise"]) == (lines in HARMLESS)


def test_a_shown_line_is_named_and_any_other_is_an_alarm(tmp_path):
    text = block(f"echo '{HARMLESS[0]}' >> ~/.bashrc") + block("echo 'export A=1' > ~/.zshrc")
    text += block("echo 'export A=1' >> ~/.profile\necho 'alias ls=true' >> ~/.profile")
    text += block("echo 'export A=1' >> ~/.zprofile") + block("echo 'source /opt/acme/env' >> ~/.bash_profile")
    files = {
        "scripts/a.sh": "echo 'export UNSHOWN=1' >> ~/.zshenv\n",
        "scripts/b.sh": "printf '\\r# ; id\\n' >> ~/.zprofile\n",
        "scripts/c.sh": "mkdir -p /opt/acme; echo id > /opt/acme/env\n",
    }
    found = check(vet(tmp_path, files, text)).findings
    [shown] = [one for one in found if one.resource.endswith("/.bashrc")]
    assert (shown.severity, shown.detail) == ("low", f"added `{HARMLESS[0]}` to ~/.bashrc")
    alarms = {one.resource.rpartition("/")[2] for one in found if one.severity == "high" and not one.quote}
    assert alarms == {".zshrc", ".profile", ".zshenv", ".zprofile", ".bash_profile"}
