"""The command that lists what is installed: `inventory`."""

import json
from dataclasses import asdict
from pathlib import Path

from bellglass.api.output import Output
from bellglass.report.inventory import inventory_text
from bellglass.subjects.installed.listing import items
from bellglass.subjects.installed.machine import machine_of
from bellglass.subjects.installed.search import find_loaded


def inventory(home: Path | None, project: Path | None, form: str) -> Output:
    machine = machine_of(home, project)
    found = list(items(find_loaded(machine)))
    if form == "text":
        return Output(inventory_text(found, machine.home))
    listing = {"home": str(machine.home), "project": str(machine.project), "items": [*map(asdict, found)]}
    return Output(json.dumps(listing, indent=2))
