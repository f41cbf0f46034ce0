"""Whether an installed wheel has code that Python runs at every start."""

from pathlib import Path


def runs_at_start(tree: Path) -> bool:
    names = (path.name for path in tree.glob("lib*/python*/site-packages/*"))
    return any(name.endswith(".pth") or name.partition(".")[0] in ("sitecustomize", "usercustomize") for name in names)
