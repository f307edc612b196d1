"""Modules and classes that are gone, but that the pickles of an earlier release name."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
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
_PREFIX = f"{__package__}."


def old_names(module: str) -> Callable[[str], Any]:
    """The ``__getattr__`` of a module in the table. One that still exists sets it itself."""

    def resolve(name: str) -> Any:
        if (target := ALIASES[module.removeprefix(_PREFIX)].get(name)) is None:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home, _, name = target.rpartition(".")
        return getattr(import_module(_PREFIX + home), name)

    return resolve


class _Importer:
    """Asked only for what no other finder has found."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        known = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in ALIASES
        return ModuleSpec(name, self, is_package=True) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = old_names(module.__name__)


def install() -> None:
    sys.meta_path.append(_Importer())
