"""Markdown tables, printed a line at a time as the figures come."""


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    line(*names)
    print("|" + "---|" * len(names))
