"""Modules and classes that are gone, but that the pickles of an earlier release name."""

from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec as find_module
from types import ModuleType
from typing import Any

_FIELDS, _MACHINE = "checkpoint.pickles.Fields", "checkpoint.pickles.Machine"
# An old module, and for each of its names what pickle gets in its place.
ALIASES: dict[str, dict[str, str]] = {
    "inference.class_machine": {"ClassMachine": _MACHINE},
    "inference.compiled": {},
    "inference.compiled.marginals": {"Query": _FIELDS},
    "inference.compiled.predictive": {"Chain": _FIELDS, "Predictive": _FIELDS},
    "inference.compiled.records": {"Pinned": _FIELDS},
    "inference.density_machine": {"DensityMachine": _MACHINE, "RegressionMachine": _MACHINE},
    "inference.forgetting.base": {"State": _FIELDS},
    "inference.plan": {"Part": "engine.plan.Part"},
    "inference.svi.layout": {"Gaussian": _FIELDS, "Layout": _FIELDS},
    "inference.svi.streaming": {"Belief": _FIELDS},
    "inference.svi.structure": {"Structure": _FIELDS},
    "keyed.packing": {"Benches": _FIELDS, "Packed": _FIELDS},
    "keyed.shelf": {"Shelf": "checkpoint.pickles.Attributes"},
}
_NOW_IN_APP = "backtesting", "comparison", "report"  # The packages whose classes pickled results name.
_PREFIX = __name__.partition(".")[0] + "."


def old_names(module: str) -> Callable[[str], Any]:
    """The ``__getattr__`` of an old module. One that still exists sets it itself."""

    def resolve(name: str) -> Any:
        old = module.removeprefix(_PREFIX)
        if (target := ALIASES[old].get(name) if old in ALIASES else f"app.{old}.{name}") is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, name = target.rpartition(".")
        return getattr(import_module(_PREFIX + home), name)

    return resolve


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = old_names(module.__name__)


def find_spec(name: str) -> ModuleSpec | None:
    """Of an old module of the package."""
    old = name.removeprefix(_PREFIX)
    known = old in ALIASES or (old.partition(".")[0] in _NOW_IN_APP and find_module(f"{_PREFIX}app.{old}"))
    return ModuleSpec(name, _Loader(), is_package=True) if known else None  # type: ignore[arg-type]
