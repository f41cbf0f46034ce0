"""Loading ahead what most runs would each load for themselves."""

import importlib
import pkgutil

from bellglass.analysis.text.blocks import markdown_parser
from bellglass.analysis.text.orders import OrderFinder
from bellglass.catalogue.lists import credentials, interpreters, services
from bellglass.catalogue.orders import fitted_scores
from bellglass.catalogue.rules import all_rules

_PACKAGES = ("analysis", "capture", "gateway", "runner", "sandbox.namespace", "subjects.forcing", "subjects.skill")
_MODULES = ("sweep.jobs", "sweep.batch.attempt")
_FOR_THE_SANDBOX = ("runtime", "sitecustomize")
"""These change the Python that imports them."""


def preload() -> None:
    for name in (*_PACKAGES, *_MODULES):
        _import_all(f"bellglass.{name}")
    for load in (all_rules, credentials, interpreters, services, fitted_scores, markdown_parser):
        load()
    OrderFinder("", frozenset())


def _import_all(name: str) -> None:
    for inner in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", ())):
        if inner.name not in _FOR_THE_SANDBOX:
            _import_all(f"{name}.{inner.name}")
