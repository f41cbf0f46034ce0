"""Takes over a Python that starts in the sandbox, so that its command line stays the subject's own."""

import os
import sys

if __name__ == "sitecustomize":
    import json
    from contextlib import suppress
    from importlib import import_module

    _exit, _folder = os._exit, os.path.dirname(__file__)
    try:
        _job = json.loads(os.environ.pop("BELLGLASS_PASS"))
        os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(":")[2]
        if not os.environ["PYTHONPATH"]:
            del os.environ["PYTHONPATH"]
        _main = import_module("_bellglass.main")
        sys.path.remove(_folder)
        del sys.modules[__name__]
        with suppress(ImportError):  # the one that this hides
            import_module(__name__)
        _main.run(_job)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        _exit(0)
