"""Every public name, signature and flag is a promise, and stands in `public.txt`.

After adding one, or to see what a change did: ``python -m tests.test_public``, then ``git diff``.
"""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest
import typer.main

from bayes_rrnade.app.cli import app
from bayes_rrnade.inference.forgetting import Policy

RECORD = Path(__file__).with_name("public.txt")
# Each module, and the extra that it needs.
MODULES = {
    "bayes_rrnade": None,
    "bayes_rrnade.conjugate": None,
    "bayes_rrnade.river": "river",
    "bayes_rrnade.sklearn": "sklearn",
    "bayes_rrnade.spark": "pyspark",
}
# What users are handed but never build, by its module.
RETURNED = {
    "Backtest": "app.backtesting.outcome",
    "Comparison": "app.comparison.outcome",
    "Distribution": "estimators.distribution",
    "Forecast": "estimators.forecast",
    "Marginal": "estimators.distribution",
    "Result": "estimators.result",
    "Selection": "estimators.selection",
    "Settings": "settings",
    "Totals": "estimators.result",
    "Update": "inference.stream",
}
PROTOCOLS = "__add__", "__contains__", "__getitem__", "__iter__", "__len__"


def signature(function):
    """Without annotations, which read differently from one version of a library to the next."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def members(kind):
    """The attributes and methods that we give a class; not those of another library's base classes."""
    found = {}
    for base in reversed([base for base in kind.__mro__ if base.__module__.startswith("bayes_rrnade")]):
        assigned = re.findall(r"\bself\.(\w+)(?=(?:, self\.\w+)*(?:: [^=\n]+)? = )", inspect.getsource(base))
        found |= dict.fromkeys([*assigned, *inspect.get_annotations(base)], "")
        for name, value in vars(base).items():
            if inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
                found[name] = signature(getattr(base, name))
            elif not re.fullmatch(r"set_\w+_request", name):  # scikit-learn adds these.
                found[name] = " (settable)" if getattr(value, "fset", None) else ""
    return [f"    .{name}{found[name]}" for name in sorted(found) if name[0] != "_" or name in PROTOCOLS]


def exported(module):
    module, lines = import_module(module), []
    for name in sorted(module.__all__):
        value = getattr(module, name)
        if not callable(value):
            lines.append(name)
        elif not inspect.isclass(value):
            lines.append(name + signature(value))
        elif issubclass(value, Exception):
            lines.append(f"{name}, a kind of {value.__base__.__name__}")
        elif issubclass(value, Policy):  # Plain values: only their fields are public.
            lines += [name + signature(value), *(f"    .{field.name}" for field in dataclasses.fields(value))]
        else:
            lines += [name + signature(value.__init__), *members(value)]
    return lines


def returned():
    kinds = (getattr(import_module(f"bayes_rrnade.{module}"), name) for name, module in RETURNED.items())
    return [line for kind in kinds for line in (kind.__name__, *members(kind))]


def flags():
    root, lines = typer.main.get_command(app), []
    for name, command in {"": root, **root.commands}.items():
        lines.append(f"bayes-rrnade {name}".strip())
        for p in (p for p in command.params if not getattr(p, "hidden", False)):
            words = [*(flag for flag in p.opts if flag.startswith("-")), p.metavar]
            words += ["(repeatable)" * (p.multiple or p.nargs < 0), "(required)" * p.required]
            words += [f"= {p.default}"] if isinstance(p.default, str | float) else []
            lines.append("    " + " ".join(filter(None, words)))
    return lines


def section(title):
    lines = exported(title) if title in MODULES else {"returned": returned, "commands": flags}[title]()
    return "\n".join([f"# {title}", *lines])


TITLES = [*MODULES, "returned", "commands"]


@pytest.mark.parametrize("title", TITLES)
def test_the_interface_is_as_recorded(title):
    if extra := MODULES.get(title):
        pytest.importorskip(extra)
    recorded = dict(zip(TITLES, RECORD.read_text("utf-8").strip().split("\n\n"), strict=True))
    assert section(title).splitlines() == recorded[title].splitlines()


def test_the_manual_has_every_flag():
    manual = "".join(page.read_text("utf-8") for page in (RECORD.parent.parent / "docs").glob("*.md"))
    assert set(re.findall(r"--[\w-]+", section("commands"))) <= set(re.findall(r"--[\w-]+", manual))


if __name__ == "__main__":
    RECORD.write_text("\n\n".join(map(section, TITLES)) + "\n", "utf-8")
