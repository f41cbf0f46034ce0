"""What a subject has changed in the mounts that are made of layers."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bellglass.sandbox.files import Tree
from bellglass.sandbox.outer.init import CHANGES
from bellglass.sandbox.outer.namespaces import Namespaces
from bellglass.sandbox.protocol import Mount, Node


def changes_in(namespaces: Namespaces, mount: Mount) -> Iterator[Node]:
    """Yield the files of an overlay's own layer. One that was deleted, or a folder that was emptied, is `other`."""
    root = os.open(CHANGES, os.O_PATH, dir_fd=namespaces.stage)
    try:
        for node in Tree(root, namespaces.ids, ()).walk(mount.path):
            within = node.path.removeprefix(mount.path)
            hides = node.kind == "dir" and _is_opaque(f"/proc/self/fd/{root}{node.path}")
            hides = hides and any(os.path.isdir(f"{layer}{within}") for layer in (mount.source, *(mount.layers or ())))
            yield replace(node, kind="other") if hides else node
    finally:
        os.close(root)


def _is_opaque(folder: str) -> bool:
    with suppress(OSError):
        return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    return False
