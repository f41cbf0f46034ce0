"""What Python finds in an installed wheel."""

from pathlib import Path

from bellglass.subjects.packages.plain import project_name


def modules_in(tree: Path) -> set[str]:
    return {name.partition(".")[0] for name in _names(tree)}


def project_in(tree: Path) -> str:
    """Return the name under which the wheel was published, as an index spells it."""
    names = [name.partition("-")[0] for name in _names(tree) if name.endswith(".dist-info")]
    return project_name(names[0]) if len(names) == 1 else ""


def runs_at_start(tree: Path) -> bool:
    names = _names(tree)
    return any(name.endswith(".pth") or name.partition(".")[0] in ("sitecustomize", "usercustomize") for name in names)


def _names(tree: Path) -> list[str]:
    return [path.name for path in tree.glob("lib*/python*/site-packages/*")]
