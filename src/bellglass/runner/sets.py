"""Several runs, one after another, into one folder of records."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from bellglass.loading.load import load_all
from bellglass.record.record import Record
from bellglass.record.sets import SET, Members, write_set
from bellglass.record.store import new_folder, windows_forbids
from bellglass.runner.interrupts import Interrupted


def folder_names(names: Iterable[str]) -> Iterator[str]:
    """Yield a name for each subject's record that is safe and distinct on any file system."""
    used = Counter([SET])
    for name in names:
        safe = re.sub(r"[^\w.-]|^[.-]+", lambda odd: "_" * len(odd[0]), name, flags=re.ASCII)[:100] or "_"
        safe = safe.replace(".", "_") + "_" if windows_forbids(safe) else safe
        used[safe.lower()] += 1
        yield safe if used[safe.lower()] == 1 else f"{safe}~{used[safe.lower()]}"


def run_set(out: Path | None, label: str, runs: Mapping[str, Callable[[Path], Record]]) -> list[Record]:
    """Call each run with the place of its record. An interruption carries the whole set, missing records too."""
    folder = new_folder(out, label)
    write_set(folder, Members(tuple(runs)))
    try:
        return [run(folder / name) for name, run in runs.items()]
    except KeyboardInterrupt:
        raise Interrupted(*load_all([folder])) from None
    finally:
        if [entry.name for entry in folder.iterdir()] == [SET]:
            (folder / SET).unlink()
            folder.rmdir()
