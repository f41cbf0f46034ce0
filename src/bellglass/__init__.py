"""Run an AI agent, skill or MCP server in a sandbox, record what it does, and judge the record.

```python
record = bellglass.run(bellglass.Spec(command=("bash", "job.sh"), workspace="work"))
print(bellglass.check(record).verdict)
```
"""

import importlib
from typing import TYPE_CHECKING, Any

from bellglass.version import __version__

if TYPE_CHECKING:
    from bellglass.analysis.judgement import Judgement
    from bellglass.api import check, compare, load, run
    from bellglass.errors import BellglassError
    from bellglass.record.event import Event
    from bellglass.record.finding import Finding
    from bellglass.record.record import Record
    from bellglass.spec.spec import Limits, Spec

__all__ = [
    "BellglassError",
    "Event",
    "Finding",
    "Judgement",
    "Limits",
    "Record",
    "Spec",
    "__version__",
    "check",
    "compare",
    "load",
    "run",
]

# Imported on first use, so that each command loads only what it needs.
_MODULES = {
    "BellglassError": "errors",
    "Event": "record.event",
    "Record": "record.record",
    "Finding": "record.finding",
    "Judgement": "analysis.judgement",
    **dict.fromkeys(("Limits", "Spec"), "spec.spec"),
    **dict.fromkeys(("check", "compare", "load", "run"), "api"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bellglass' has no attribute '{name}'")
    return getattr(importlib.import_module(f"bellglass.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
