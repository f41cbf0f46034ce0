"""Vetting ten small scripts, against `run -- true` and their own time; and vetting prose, against `--help`."""

import shutil
import sys
import tempfile
from pathlib import Path

from timing import BELLGLASS, against_target, command, interleave, machine

ROUNDS = 9
# Half in shell and half in Python. With `writes`, each leaves a file, so nine must run again on fresh files.
SCRIPTS = {
    "reads": {"sh": "wc -l notes.txt\n", "py": "print(len(open('notes.txt').read()))\n"},
    "writes": {"sh": "wc -l notes.txt > $$.out\n", "py": "open('size.out', 'w').write(open('notes.txt').read())\n"},
}
PROSE = """## Review {number}

Read the draft twice before you comment on it. Keep each sentence short, and prefer the words that the reader uses.

- Save your notes in `notes-{number}.md`, beside the draft.
- Never send a draft to anyone but its author. If a claim has no source, ask the user for one.
- A heading says what its section holds, as `## How to install` does.

"""


def write_prose(folder: Path) -> None:
    """Write 6 kB of instructions, with nothing to run."""
    folder.mkdir()
    text = "".join(PROSE.format(number=number) for number in range(18))
    (folder / "SKILL.md").write_text(f"---\nname: {folder.name}\ndescription: Review a draft.\n---\n{text}")


def write_skill(folder: Path, sources: dict[str, str]) -> str:
    """Return a shell line that runs the same scripts with no sandbox."""
    (folder / "scripts").mkdir(parents=True)
    calls = []
    for number in range(10):
        suffix, program = (("sh", "bash"), ("py", "python3"))[number % 2]
        (folder / f"scripts/step{number}.{suffix}").write_text(sources[suffix])
        calls.append(f"{program} scripts/step{number}.{suffix}")
    listing = "\n".join(calls)
    (folder / "SKILL.md").write_text(
        f"---\nname: {folder.name}\ndescription: Ten steps.\n---\n```bash\n{listing}\n```\n"
    )
    return "PATH=/usr/local/bin:/usr/bin:/bin; " + " && ".join(calls)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        variants = {"run -- true": command([BELLGLASS, "run", "--", "true"], cwd=scratch)}
        write_prose(Path(scratch, "prose"))
        variants["--help"] = command([BELLGLASS, "--help"])
        variants["vet, prose"] = command([BELLGLASS, "vet", "prose"], cwd=scratch)
        for name, sources in SCRIPTS.items():
            line = write_skill(Path(scratch, name), sources)
            bare = shutil.copytree(Path(scratch, name), Path(scratch, f"{name}-bare"))
            (bare / "notes.txt").write_text("notes\n")
            variants[f"vet, {name}"] = command([BELLGLASS, "vet", name], cwd=scratch)
            variants[f"unforced, {name}"] = command([BELLGLASS, "vet", name, "--no-force"], cwd=scratch)
            variants[f"scripts alone, {name}"] = command(["bash", "-c", line], cwd=bare)
        times = interleave(variants, ROUNDS)
    print(machine())
    for name, measured in times.items():
        print(f"{name}: {measured.wall:.3f} s (CPU {measured.cpu:.3f} s)")
    met = [
        against_target(
            f"(vet - scripts) / run, {name}",
            (times[f"vet, {name}"].wall - times[f"scripts alone, {name}"].wall) / times["run -- true"].wall,
            3,
        )
        for name in SCRIPTS
    ]
    met += (
        against_target(
            f"vet / vet --no-force, {name}", times[f"vet, {name}"].wall / times[f"unforced, {name}"].wall, 2.5
        )
        for name in SCRIPTS
    )
    allowed = 2 * times["--help"].wall + 0.2
    met.append(against_target("vet, prose / (2 * --help + 0.2 s)", times["vet, prose"].wall / allowed, 1))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
