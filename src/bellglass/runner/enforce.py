"""Holding a recorded run to the same protected files as `guard`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from bellglass.analysis.profile.protected import Pattern, Protected
from bellglass.record.run import Decoy
from bellglass.spec.policy import Policy
from bellglass.spec.profile import covers, in_sandbox, load_profile
from bellglass.spec.spec import Spec


def with_protection(policy: Policy, spec: Spec, decoys: Iterable[Decoy]) -> Policy:
    """Take the decoys and the workspace's hooks and config out of the folders that `spec.enforce` grants."""
    profile, protected = load_profile(Path(str(spec.enforce))), Protected(spec.home, spec.workdir)

    def unnamed(path: str, entries: Iterable[str]) -> frozenset[Pattern]:
        grants = (in_sandbox(entry, spec.home, spec.workdir) for entry in entries)
        return protected.matching(path).difference(*(protected.named_by(one) for one in grants if covers([one], path)))

    def in_workspace(folder: Path, place: str) -> Iterator[str]:
        for entry in os.scandir(folder) if os.access(folder, os.R_OK | os.X_OK) else ():
            path = f"{place}/{entry.name}"
            named_within = any(covers([path], in_sandbox(one, spec.home, spec.workdir)) for one in profile.write)
            if entry.is_symlink() or entry.name == "node_modules":
                continue
            if unnamed(path, profile.write) and not named_within:
                yield path
            elif entry.is_dir():
                yield from in_workspace(Path(entry.path), path)

    files = [decoy.place for decoy in decoys if covers(policy.readable or (), decoy.place)]
    hidden = [path for path in files if any(one.secret for one in unnamed(path, (*profile.read, *profile.write)))]
    fixed = in_workspace(Path(spec.workspace), spec.workdir) if spec.workspace else ()
    read_only = sorted(path for path in fixed if covers(policy.writable or (), path))
    return replace(policy, hidden=tuple(hidden), read_only=tuple(read_only))
