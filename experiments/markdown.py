"""Markdown tables: whole, or printed a line at a time as the figures come."""

import pandas as pd


def _text(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def _head(*names: str) -> str:
    return f"{_text(*names)}\n{_text(*['---'] * len(names))}"


def header(*names: str) -> None:
    print(_head(*names), flush=True)


def line(*cells: object) -> None:
    print(_text(*cells), flush=True)


def markdown(table: pd.DataFrame) -> str:
    return "\n".join([_head(*table), *(_text(*cells) for cells in table.fillna("").itertuples(index=False))])
