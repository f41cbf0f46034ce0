"""Fits a copied snapshot to a sandbox that has copies of the same files.

Usage: `python3 -I -S restamp.py SNAPSHOT`, with that file open for writing as standard input. It is a step, and no
function of the host's, since the process that wrote the snapshot had imported a subject's packages.
"""

import marshal
import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(__file__))
    from conditions import stamp  # type: ignore[import-not-found]

    with open(sys.argv[1], "rb") as file:
        file.seek(-8, os.SEEK_END)
        at = file.seek(int.from_bytes(file.read(), "little"))
        seen, saved = marshal.loads(file.read())
    for number, (path, listed, was) in enumerate(seen["files"]):
        now = stamp(path, listed)
        # Only the inode and the time of a copy may differ.
        if isinstance(was, tuple) and isinstance(now, tuple) and len(was) == len(now) > 1 and was[2:] == now[2:]:
            seen["files"][number] = path, listed, now
    with open(0, "wb") as output:
        output.truncate(output.seek(at))
        output.write(marshal.dumps((seen, saved)) + at.to_bytes(8, "little"))
