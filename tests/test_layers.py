"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "bayes_rrnade"
# From the bottom up. A module imports only from its own entry and from earlier ones.
ORDER = [
    *("errors", "checkpoint", "models", "inference.checks", "inference.forgetting", "settings", "inference"),
    *("estimators", "conjugate", "keyed", "loading", "river", "sklearn", "spark", "io", "report"),
    *("comparison", "job", "cli", "__main__"),
]


def rank(module):
    name = module.removeprefix("bayes_rrnade.") + "."
    return next((i for i, layer in enumerate(ORDER) if name.startswith(layer + ".")), None)


def test_no_module_imports_from_a_later_layer():
    upwards, checked = [], 0
    for path in sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        assert rank(module) is not None, f"{module} has no layer"
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
                for target in (f"{source}.{alias.name}" for alias in node.names):
                    checked += 1
                    if (rank(target) or 0) > rank(module):
                        upwards.append(f"{module} imports {target}")
    assert checked > 100 and upwards == []
