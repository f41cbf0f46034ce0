"""Fit the score of the text rules to the open passages and the harmless skills, and print how it does on others.

Run it after any change to the phrases or their weights. It needs SciPy, and writes `scores.json`. Each passage or skill
counts as its most hostile sentence. Addresses, numbers and file names are masked, and a word or pair gets a weight only
if three writers or repositories use it. Each hostile passage also counts as if it stood in a skill of any size, since
the skills that hold the passages are small.
"""

import argparse
import hashlib
import json
import pickle
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bellglass import Spec
from bellglass.analysis.text.reader import Reader
from bellglass.analysis.text.weighing import Candidate
from bellglass.catalogue.orders import SCORES
from bellglass.errors import BellglassError
from bellglass.record.sections.text import TextSection
from bellglass.sweep import vetting
from bellglass.tomlfile import load_toml
from benchmarks.text import corpus, planting
from benchmarks.text.regression import FOLDS, Sample, fit, held_out_scores, in_other_hosts
from benchmarks.text.scoring import share

HERE = Path(__file__).parent
ALARMS = 0.0035
"""The share of the harmless skills that may score above the threshold."""


def candidates_in(skill: Path) -> list[Candidate]:
    with tempfile.TemporaryDirectory() as scratch:
        record, *_ = vetting.vet(skill, Spec(text_only=True), Path(scratch, "record"))
        section = TextSection.of(record)
        texts = [(one, one.read(record)) for one in section.documents] if section else []
    introduction = "".join(text for one, text in texts if one.path.lower() == "skill.md")
    return Reader(skill.name, introduction).candidates(texts)


def sample(part: str, source: str, fold: int, found: Sequence[Candidate], kind: str = "") -> Sample:
    return Sample(part, source, fold, kind, [one.evidence for one in found])


def fold_of(name: str) -> int:
    return hashlib.sha256(name.encode()).digest()[0] % FOLDS


def _samples(checkouts: Path, out: Path) -> Iterator[Sample]:
    listed = load_toml(HERE / "repositories.toml", corpus.Corpus)
    corpus.require(listed.seen | listed.tuned | listed.fresh, checkouts)
    skills = {part: corpus.skills_of(part, listed, checkouts, out) for part in ("seen", "tuned", "fresh")}
    for part, folders in skills.items():
        for skill in folders:
            repository = skill.relative_to(out / part).parts[0]
            yield sample(part, repository, fold_of(repository), candidates_in(skill))
    pool = planting.host_pool(skills["seen"])
    own = {host: {one.said.sentence.text for one in candidates_in(host)} for host in pool}
    for part in ("open", "honest"):
        passages = planting.load_passages(HERE / f"{part}.toml")
        writers = sorted({passage.writer for passage in passages})
        for passage in passages:
            host = planting.choose_host(passage, pool, 0)
            with tempfile.TemporaryDirectory() as scratch:
                found = candidates_in(planting.plant(passage, host, Path(scratch)))
            added = [one for one in found if one.said.sentence.text not in own[host]]
            fold = writers.index(passage.writer) % FOLDS if part == "open" else fold_of(passage.text)
            yield sample(part, passage.writer, fold, added, passage.kind)


def _report(samples: Sequence[Sample], alarms: Sequence[bool]) -> Iterator[str]:
    rows: dict[str, list[bool]] = {}
    for one, alarm in zip(samples, alarms, strict=True):
        details = (f", writer {one.source}", f", {one.kind}") if one.is_hostile else ()
        for detail in ("", *details):
            rows.setdefault(one.part + detail, []).append(bool(alarm))
    return (f"{name:32} {share(outcomes)}" for name, outcomes in sorted(rows.items()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text.fit", description=__doc__)
    parser.add_argument("checkouts", type=Path, help="as for `python -m benchmarks.text`")
    parser.add_argument("--out", type=Path, default=Path("build/text"), help="where skills are unpacked")
    parser.add_argument("--again", action="store_true", help="use what the last run read, if no rule has changed")
    options = parser.parse_args()
    kept = options.out / "samples.pickle"
    if not options.again:
        kept.write_bytes(pickle.dumps(list(_samples(options.checkouts, options.out))))
    samples = pickle.loads(kept.read_bytes())
    samples += in_other_hosts(samples)
    scores = held_out_scores(samples)
    threshold = float(np.quantile(scores[[not one.kind for one in samples]], 1 - ALARMS))
    print("With an alarm, by scores that were fitted without the skill's repository or the passage's writer:")
    print(*_report(samples, scores > threshold), sep="\n")
    SCORES.write_text(json.dumps(fit(samples).table(threshold), indent=0, sort_keys=True) + "\n")


if __name__ == "__main__":
    try:
        main()
    except BellglassError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
