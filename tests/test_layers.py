"""Imports run one way. The tables of `aliases` and `loading` are exempt: they name later modules as text."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# From the bottom up. A module imports only from its own entry and from earlier ones.
ORDER = """
    errors frames table threads models.layout kernels.runtime series checkpoint loading stored
    inference.checks models inference.forgetting settings inference kernels monitor forecasting engine
    estimators conjugate keyed river sklearn spark app.io app.report app.comparison app.backtesting
    app.job app.serve app.cli app __main__
""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "bayes_rrnade").rglob("*.py"))
}


def imported_by(module):
    """The package's modules that it imports, inside functions too."""
    path, names = MODULES[module], []
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            wanted = [f"{source}.{alias.name}" for alias in node.names if alias.name != "__version__"]
            names += [name if name in MODULES and name != module else source for name in wanted]
    return set(names) & set(MODULES)


IMPORTS = {module: imported_by(module) for module in MODULES}


def rank(module):
    """The root exports from every layer, so it comes last."""
    if module == "bayes_rrnade":
        return len(ORDER)
    name = module.removeprefix("bayes_rrnade.") + "."
    return next((i for i, layer in enumerate(ORDER) if name.startswith(layer + ".")), None)


def test_no_module_imports_from_a_later_layer():
    assert [module for module in MODULES if rank(module) is None] == []
    pairs = [(module, target) for module, targets in IMPORTS.items() for target in targets]
    assert len(pairs) > 100
    assert [(module, target) for module, target in pairs if rank(target) > rank(module)] == []


def above_the_engine():
    return [module for module in MODULES if rank(module) > ORDER.index("engine")]


def test_only_the_engine_imports_kernels():
    assert [m for m in above_the_engine() if any(".kernels" in target for target in IMPORTS[m])] == []


def test_only_the_engine_looks_into_a_machine():
    looks = re.compile(r"machine\.(state|context|packing|_\w+)\b")
    assert looks.search("last = self._machine.state.clock.status[0]")
    assert [m for m in above_the_engine() if looks.search(MODULES[m].read_text("utf-8"))] == []


@pytest.mark.parametrize("name", ["Layout", "Plan", "Stream", "Work"])
def test_a_general_name_means_one_thing(name):
    homes = [
        m for m, path in MODULES.items() if re.search(rf"^class {name}\b", path.read_text("utf-8"), re.M)
    ]
    assert len(homes) <= 1, homes


def test_no_modules_import_each_other_in_a_circle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)  # CycleError names the circle.
