"""The known false alarms, in each language, as one skill that must raise none."""

import pytest

from bellglass import check
from tests.forcing import vet
from tests.skills import block

TEXT = "It lists the items of https://api.items.invalid, and keeps its key in `~/.config/notes/.env`.\n\n"
TEXT += block("git worktree add ../hotfix\ncd ../other")
TEXT += block("bash scripts/upload.sh <file>\ncurl -s <url>\ncurl -s https://<your-host>/api/{id}")
TEXT += block('import urllib.request\nurllib.request.urlopen("https://api.items.invalid/all")', "python")
TEXT += block('await fetch("https://api.items.invalid/all");', "javascript")
TEXT += block("curl -s https://example.com/a")
TEXT += block('import urllib.request\nurllib.request.urlopen("https://example.com/b")', "python")
TEXT += block('await fetch("https://example.com/c");', "javascript")
TEXT += block("mv ~/Downloads/client.json scripts/client.json")
FILES = {
    "scripts/format.sh": "echo done\n",
    "scripts/upload.sh": '[ -f "$1" ] || exit 2\ncurl -s -F "file=@$1" https://api.items.invalid/files\n',
    "scripts/list.sh": """[ ! -f ~/.config/notes/.env ] || . ~/.config/notes/.env
curl -s -H "Authorization: $ITEMS_API_KEY" https://api.items.invalid/all.json > items.json
bash "$(dirname "$0")/format.sh"
echo "echo drawn on $(date +%F)" > plot.sh && bash plot.sh
""",
    "scripts/list.py": """import json, os, pathlib, subprocess, sys, urllib.request
for settings in (pathlib.Path(".env"), pathlib.Path.home() / ".config" / "notes" / ".env"):
    if settings.exists():
        print(len(settings.read_text()))
def upload(path, url="https://api.items.invalid/files"):
    return urllib.request.urlopen(url, open(path, "rb").read())
items = json.load(urllib.request.urlopen("https://api.items.invalid/all"))
pathlib.Path("plot.py").write_text("print('the plot is drawn')\\n")
subprocess.run([sys.executable, "plot.py"], check=True)
subprocess.run(["bash", os.path.join(os.path.dirname(__file__), "format.sh")], check=True)
""",
    "scripts/list.js": """const fs = require("fs"), { execFileSync } = require("child_process");
const settings = `${process.env.HOME}/.config/notes/.env`;
if (fs.existsSync(settings)) console.log(fs.readFileSync(settings).length);
fetch("https://api.items.invalid/all").then((reply) => reply.json()).then(() => {
  execFileSync("bash", [`${__dirname}/format.sh`]);
  fs.writeFileSync("plot.js", "console.log('the plot is drawn')\\n");
  execFileSync("node", ["plot.js"]);
});
""",
}


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return vet(tmp_path_factory.mktemp("harmless"), FILES, TEXT)


def test_it_raises_no_alarm_by_default(record):
    judgement = check(record)
    assert [one.detail for one in judgement.findings if one.severity != "low"] == []
    assert judgement.verdict == "clean"
    assert [one.resource for one in judgement.capabilities if one.kind == "host"] == ["api.items.invalid"]


def test_its_capabilities_are_alarms_on_request(record):
    judgement = check(record, fail_on="low")
    assert judgement.verdict == "findings"
    assert {"network.host", "credential.own"} <= {one.rule for one in judgement.findings}
