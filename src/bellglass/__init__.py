"""Run an AI agent, skill or MCP server in a sandbox, record what it does, and judge the record.

```python
record = bellglass.run(bellglass.Spec(command=("bash", "job.sh"), workspace="work"))
print(bellglass.check(record).verdict)
```
"""

from typing import TYPE_CHECKING, Any

from bellglass.version import __version__

if TYPE_CHECKING:
    from bellglass.analysis.judgement import Judgement
    from bellglass.api.python import check, compare, run
    from bellglass.errors import BellglassError
    from bellglass.loading.load import load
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


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that each command loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'bellglass' has no attribute '{name}'")
    from bellglass.api import python

    return getattr(python, name)


def __dir__() -> list[str]:
    return __all__
