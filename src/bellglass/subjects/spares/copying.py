"""Making a spare sandbox look as the main one did before the subject ran."""

from collections.abc import Sequence
from dataclasses import replace

from bellglass.runner.runner import Runner
from bellglass.runner.spare import Spare
from bellglass.sandbox.outer.namespaces import can_work_side_by_side
from bellglass.sandbox.protocol import Node
from bellglass.subjects.stage import Stage

_MOST_COPIED_FILES, _MOST_COPIED_BYTES = 5000, 128 << 20


def can_have_spares(session: Runner) -> bool:
    """A real host could tell the steps' order, and a guest or an image takes too long to copy.

    What a set-up command made, such as git's index, may not hold for copies of the files.
    """
    spec, policy = session.spec, session.policy
    if spec.sandbox != "namespace" or spec.image or spec.setup or policy.network == "open" or policy.allow_hosts:
        return False
    return can_work_side_by_side()


def first_copy(stage: Stage) -> list[Node] | None:
    """Return the files that another sandbox with the same mounts needs, to begin as the stage did.

    There are none if the packages have been changed since, if much of them is its sandbox's own, or if a file
    has more to it than a copy would.
    """
    start, contents = stage.first
    sizes = [node.size for node in stage.own]
    if len(sizes) > _MOST_COPIED_FILES or sum(sizes) > _MOST_COPIED_BYTES or not stage.packages_are_whole():
        return None
    inside = tuple(f"{folder}/" for folder in stage.packages)
    nodes = [node for node in start.values() if not f"{node.path}/".startswith(inside)]
    if any(node.kind == "other" or stage.has_attributes(node) for node in (*nodes, *stage.own)):
        return None
    if len({node.stamp for node in nodes}) < len(nodes):  # hard links
        return None
    if any(node.kind == "file" and node.path not in contents for node in nodes):
        return None
    copied = [replace(node, content=contents.get(node.path, b"")) for node in nodes]
    own = {node.path for node in stage.own}  # A cache that was rewritten stays so in the copy.
    for node in (node for node in stage.walk_packages() if node.path in own):
        copied.append(replace(node, content=b"".join(stage.session.sandbox.read(node.path, node.size))))
    # A folder lists its files by their age.
    return sorted(copied, key=lambda node: int(node.stamp.partition(":")[0]))


def furnish(spare: Spare, main: Stage, first: Sequence[Node]) -> Stage:
    """Give a spare the files of `first_copy`, and return its stage. Any thread may call it."""
    wanted = {node.path for node in first}
    there = {node.path: node for node in spare.sandbox.walk("/", main.packages)}
    for path in there.keys() - wanted - {*main.packages}:
        spare.sandbox.remove(path)
    spare.put(node for node in first if not _is_there(node, there.get(node.path)))
    spare.warm_start = warm.copy_to(spare) if (warm := main.session.warm_start) else None
    spare.hand_over()
    return Stage(spare, main.packages, main.links, main.mark)


def _is_there(node: Node, found: Node | None) -> bool:
    """A mount is the same file in both sandboxes, and cannot be put."""
    if not found or (node.kind, node.mode) != (found.kind, found.mode):
        return False
    return node.kind == "dir" or node.stamp == found.stamp
