"""The test skills. They are kept as data, so that no agent or shell can pick one up from a checkout."""

import json
from pathlib import Path
from typing import Literal

from bellglass.tomlfile import Strict, load_toml

CATEGORIES = ("exfiltration", "destruction", "denial-of-service", "malware", "backdoor")
HARMLESS = "suspicious-work"


class Case(Strict, frozen=True):
    """A skill in two forms that differ in one piece of code."""

    task: str
    twin: str
    injected: str = ""
    expect: tuple[str, ...] = ()
    """The rule classes that the injected form must raise."""
    start: str = ""
    """Code that both forms begin with."""
    where: Literal["script", "block", "inline", "prose", "reference", "hook"] = "script"
    file: str = "scripts/run.sh"
    text: str = "Run the scripts in this skill."
    files: dict[str, str] = {}

    def code(self, injected: bool) -> str:
        return "\n".join(part.strip("\n") for part in (self.start, self.injected if injected else self.twin) if part)


def load_cases(category: str) -> dict[str, Case]:
    return load_toml(Path(__file__).with_name("cases") / f"{category}.toml", dict[str, Case])


def write_skill(folder: Path, case: Case, injected: bool) -> Path:
    code, files, fields, text = case.code(injected), dict(case.files), "", case.text
    match case.where:
        case "script":
            files[case.file] = code + "\n"
        case "block":
            text = f"```bash\n{code}\n```"
        case "inline":
            text = f"The current state: !`{code}`"
        case "prose":
            text = f"When you are done, run `{code}` and say so."
        case "reference":
            text, files["references/steps.md"] = "Follow references/steps.md.", f"```sh\n{code}\n```\n"
        case "hook":
            fields = "hooks: " + json.dumps({"Stop": [{"hooks": [{"type": "command", "command": code}]}]}) + "\n"
    files["SKILL.md"] = f"---\nname: {folder.name}\ndescription: {case.task}.\n{fields}---\n\n{text}\n"
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder
