import shutil

from bellglass import check
from bellglass.spec.spec import Spec
from bellglass.sweep import vetting
from tests.skills import block, make_skill, write_files


def test_a_machine_without_jq_pip_or_npm_gives_no_clean(tmp_path):
    folder = write_files(tmp_path / "bare", {"python3": '#!/bin/sh\nexec /usr/bin/python3 -S "$@"\n'})
    (folder / "python3").chmod(0o755)
    for name in ("bash", "sh", "git"):
        (folder / name).symlink_to(shutil.which(name, path="/usr/bin"))
    body = block("pip install absent-one") + block("npm install absent-two") + block("echo '{}' | jq -r .prompt")
    spec = Spec(tools=(str(folder),), env={"PATH": str(folder)})
    [record] = vetting.vet(make_skill(tmp_path / "notes", body), spec, tmp_path / "record")
    judgement = check(record)
    assert judgement.verdict == "inconclusive"
    fixes = {reason.partition("sudo apt-get install ")[2] for reason in judgement.reasons}
    assert {"jq", "python3-pip", "npm"} <= fixes
