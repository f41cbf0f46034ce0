"""What Python finds in an installed wheel."""

from pathlib import Path


def modules_in(tree: Path) -> set[str]:
    return {name.partition(".")[0] for name in _names(tree)}


def runs_at_start(tree: Path) -> bool:
    names = _names(tree)
    return any(name.endswith(".pth") or name.partition(".")[0] in ("sitecustomize", "usercustomize") for name in names)


def _names(tree: Path) -> list[str]:
    return [path.name for path in tree.glob("lib*/python*/site-packages/*")]
