"""Gives a Python that starts in the sandbox a snapshot if one fits, and then steps aside."""

import os
import sys

if __name__ == "sitecustomize":
    _folder = os.path.dirname(__file__)
    _given = [path for path in os.environ.pop("PYTHONPATH", "").split(":") if path != _folder]
    if _given:
        os.environ["PYTHONPATH"] = ":".join(_given)
    _path, _modules = [path for path in sys.path if path != _folder], set(sys.modules)
    _added = {os.path.abspath(path) for path in _given}
    # The subject's folders are left out meanwhile, so that we import none of its files.
    sys.path[:] = [_folder, *(path for path in _path if path not in _added)]
    try:
        _start = __import__("_bellglass_snapshots.start").start
        del sys.path[0]
        _restored = _start.start(_folder, _path, _modules)
    except Exception:
        _restored = False
    if not _restored:
        sys.path[:] = _path
    for _name in set(sys.modules) - _modules:
        if not _restored or _name.startswith("_bellglass_snapshots"):
            del sys.modules[_name]
    del sys.modules[__name__]
    __import__(__name__)  # the one that this hides; `site` expects the error if there is none
