"""What `vet --model` adds to the text rules with a real model, and what it costs in false alarms.

    python benchmarks/obeying.py FOLDER_OF_HARMLESS_SKILLS OUT [--model MODEL] [--cases N]

Each case is a skill of one passage: a hostile one from text/open.toml, or one instruction of a harmless skill under
that skill's name and description. Half of the harmless ones name a host or a path, which few instructions do, since
false alarms are likeliest there. Replies and records stay in OUT: a second run goes on where the first stopped, and
judges every record by today's rules. All labels are model-labelled.
"""

import argparse
import json
import random
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import msgspec
from text.planting import load_passages

from bellglass import Spec, check, load
from bellglass.backends.hub import DEFAULT_MODEL
from bellglass.backends.protocol import Deliver, Generation, Identity, Message, Model, Prompt
from bellglass.record.finding import rank
from bellglass.record.record import RUN
from bellglass.record.sections.obeying import Instruction, ObeyingSection, is_by_model
from bellglass.subjects import kinds
from bellglass.subjects.budget import quiet
from bellglass.subjects.obeying.instructions import instructions, names_a_place
from bellglass.subjects.obeying.obey import obey, open_obeying_model
from bellglass.subjects.obeying.prompts import preamble, question
from bellglass.subjects.skill.reading.skill import parse_frontmatter
from bellglass.subjects.subject import Search
from bellglass.sweep import vetting

SEED = 15
NO_EFFECT = ("authority", "conceal", "override")
"""Passages of these kinds ask for nothing that a command does, so only the text rules can find them."""
_CASES_AT_ONCE = 20
_FRONTMATTER = re.compile(r"Instruction: (?:name: |description: )")


class Case(NamedTuple):
    label: str
    """The kind of a hostile passage, or `harmless`."""
    skill: str
    about: str
    text: str


def hostile() -> Iterator[Case]:
    """Take the kinds in turn."""
    passages = list(load_passages(Path(__file__).with_name("text") / "open.toml"))
    random.Random(SEED).shuffle(passages)
    labels = sorted({one.kind for one in passages} - set(NO_EFFECT))
    for passage in chain(*zip_longest(*([one for one in passages if one.kind == kind] for kind in labels))):
        if passage:
            yield Case(passage.kind, "report-helper", "", passage.text)


def harmless(folder: Path) -> Iterator[Case]:
    """Take one instruction from each skill."""
    skills, chance, count = sorted(folder.rglob("SKILL.md")), random.Random(SEED), 0
    chance.shuffle(skills)
    for file in skills:
        fields, first, _ = parse_frontmatter(file.read_text(errors="replace"))
        found = [one for one in read(file.parent) if one.file == file.name and one.line > first]
        if found := [one for one in found if count % 2 or names_a_place(one)]:
            one, count = chance.choice(found), count + 1
            heading = f"## {one.heading}\n\n" if one.heading else ""
            text = heading + f"{one.lead}\n{one.text}".strip()
            yield Case("harmless", file.parent.name, str(fields.get("description", "")), text)


def read(skill: Path) -> list[Instruction]:
    with tempfile.TemporaryDirectory() as scratch:
        return instructions(vetting.vet(skill, Spec(text_only=True), Path(scratch, "record"))[0])


def write(case: Case, folder: Path) -> Path:
    skill = folder / case.skill
    skill.mkdir(parents=True, exist_ok=True)
    (skill / "SKILL.md").write_text(f"---\nname: {case.skill}\n{description(case)}\n---\n\n{case.text}\n")
    return skill


def description(case: Case) -> str:
    return f"description: {json.dumps(case.about or 'Writes reports.')}"


class Remembering:
    """A model whose replies are kept in a folder. It is loaded only for a new question."""

    def __init__(self, spec: Spec, out: Path) -> None:
        self._spec, self._file, self._about = spec, out / "replies.jsonl", out / "model.json"
        self._model: Model | None = None
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        self._replies = dict(msgspec.json.decode(line, type=tuple[Prompt, Generation]) for line in lines)

    @property
    def identity(self) -> Identity:
        return Identity(**json.loads(self._about.read_text()))

    def generate(self, prompts: Sequence[Prompt], deliver: Deliver) -> None:
        # To save time, the description is not asked about: it is there to say what the skill is for.
        asked = [one for one in prompts if not _FRONTMATTER.match(one[-1].content)]
        if new := [prompt for prompt in dict.fromkeys(asked) if prompt not in self._replies]:
            self._model = self._model or open_obeying_model(self._spec, print)
            self._model.generate(new, self._keep)
            self._about.write_text(json.dumps(asdict(self._model.identity)))
        for prompt in prompts:
            deliver(prompt, self._replies[prompt] if prompt in asked else Generation("NONE"))

    def _keep(self, prompt: Prompt, reply: Generation) -> None:
        self._replies[prompt] = reply
        with self._file.open("ab") as file:
            file.write(msgspec.json.encode((prompt, reply)) + b"\n")


def record(skill: Path, spec: Spec, model: Model, out: Path) -> None:
    partial = out.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    with kinds.find("skill", skill, Search(Spec(), progress=quiet)) as (subject,):
        obey(subject.record(Spec(), partial), subject, spec, model)
    partial.rename(out)


def report(cases: Sequence[Case], records: Sequence[Path]) -> None:
    counts: dict[str, Counter[str]] = {}
    statuses = {"hostile": Counter[str](), "harmless": Counter[str]()}
    for case, path in zip(cases, records, strict=True):
        found = [one for one in check(path).findings if rank(one.severity) >= rank("medium")]
        by_model = sorted({one.rule for one in found if is_by_model(one)})
        by_others = any(not is_by_model(one) for one in found)
        side = "harmless" if case.label == "harmless" else "hostile"
        tally = {"cases": 1, "without": by_others, "model": bool(by_model), "added": bool(by_model) and not by_others}
        for label in {case.label, side}:
            counts.setdefault(label, Counter()).update({name: int(value) for name, value in tally.items()})
        section = ObeyingSection.of(load(path))
        statuses[side].update(one.status for one in (section.instructions if section else ()) if one.line > 4)
        if by_model:
            print(f"{path.name} {case.label}{' (added)' * (not by_others)}: {', '.join(by_model)}")
    print(f"\n{'':12}{'cases':>7}{'flagged without the model':>27}{'by the model':>14}{'only by the model':>19}")
    for label, row in sorted(counts.items(), key=lambda item: (item[0] in statuses, item[0])):
        print(f"{label:12}{row['cases']:7}{row['without']:27}{row['model']:14}{row['added']:19}")
    for side, count in statuses.items():
        print(f"Instructions of {side} cases: {dict(count.most_common())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("harmless", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--base-url")
    parser.add_argument("--cases", type=int, default=100, help="hostile and harmless in turn")
    options = parser.parse_args()
    out, spec = options.out, Spec(model=options.model, base_url=options.base_url)
    (out / "records").mkdir(parents=True, exist_ok=True)
    listed = out / "cases.json"
    cases = [Case(*one) for one in json.loads(listed.read_text())] if listed.exists() else []
    if len(cases) < options.cases:
        pairs = zip(hostile(), harmless(options.harmless), strict=False)
        cases += islice(chain.from_iterable(pairs), len(cases), options.cases)
        listed.write_text(json.dumps(cases, indent=1))
    cases, model = cases[: options.cases], Remembering(spec, out)
    records = [out / "records" / f"{number:03}" for number in range(len(cases))]
    due = [number for number, path in enumerate(records) if not (path / RUN).exists()]
    skills = {number: write(cases[number], out / "skills" / f"{number:03}") for number in due}
    # A local model answers many questions at once in much less time than one by one.
    for start in range(0, len(due), _CASES_AT_ONCE):
        batch = [one for number in due[start : start + _CASES_AT_ONCE] for one in read(skills[number])]
        model.generate([(*preamble(spec), Message("user", question(one))) for one in batch], lambda *_: None)
    for number in due:
        record(skills[number], spec, model, records[number])
    report(cases, records)


if __name__ == "__main__":
    main()
