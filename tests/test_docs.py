"""The README and the manual: their examples run, and the API page is complete.

A page's ```python blocks run in order, in one namespace, in a temporary folder that holds a copy of
``models/``. A block opts out by opening with ```py instead: for code that needs Spark (tests/spark/
covers that) or files that only the reader has. Such a block must still parse.
"""

import ast
import re
import shutil
import textwrap
from dataclasses import fields
from pathlib import Path

import matplotlib
import pytest

import bayes_rrnade
from bayes_rrnade.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
API = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")

matplotlib.use("agg")


def blocks(page, language):
    """Each block's code, after as many blank lines as make a traceback name the page's own line."""
    text = page.read_text(encoding="utf-8")
    found = (match for match in FENCE.finditer(text) if match[2] == language)
    return ["\n" * text.count("\n", 0, match.start(3)) + textwrap.dedent(match[3]) for match in found]


def pages_with(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


def execute(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", pages_with("python"))
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "models", tmp_path / "models")
    monkeypatch.chdir(tmp_path)
    execute(page)


@pytest.mark.parametrize("page", pages_with("py"))
def test_the_examples_that_opt_out_parse(page):
    for block in blocks(page, "py"):
        assert ast.parse(block, str(page)).body


def test_a_broken_example_fails_at_its_own_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```py\nx = 1\n```\n- In a list:\n  ```python\n  1 / x\n  ```\n")
    with pytest.raises(ZeroDivisionError) as caught:
        execute(page)
    assert caught.traceback[-1].lineno + 1 == 9


def test_the_api_page_has_every_export():
    assert set(bayes_rrnade.__all__) <= set(re.findall(r"^::: [\w.]+\.(\w+)$", API, re.MULTILINE))


def test_the_api_page_has_every_setting_with_its_default():
    table = API.split("## Settings")[1].split("\n## ")[0]
    stated = dict(re.findall(r"^\| `(\w+)` \| `([^`]+)`", table, re.MULTILINE))
    assert set(stated) == {field.name for field in fields(Settings)}
    assert Settings(**{name: ast.literal_eval(default) for name, default in stated.items()}) == Settings()
