"""`bayes-rrnade demo`."""

from typing import TYPE_CHECKING, Annotated

from .console import console, progress_bar, say
from .options import Json, option
from .tables import show_comparison, show_table

if TYPE_CHECKING:
    import pandas as pd

ROWS = 3000
STORY = {
    "ambient": "the temperature: a cycle of 48 rows that never changes",
    "power": "rises with ambient, and from row 1,900 falls with it",
    "pressure": "jumps at rows 600, 1,500 and 2,500",
    "vibration": "steady, until its spread triples at row 1,100",
}


def drifting_stream(seed: int = 0) -> "pd.DataFrame":
    """Made-up readings of a machine, as `STORY` tells them."""
    import numpy as np
    import pandas as pd

    row, noise = np.arange(ROWS), np.random.default_rng(seed).standard_normal((4, ROWS))
    swing = 3 * np.sin(2 * np.pi * row / 48) + 0.7 * noise[0]
    level = np.array([5.0, 5.6, 4.7, 5.3])[np.searchsorted([600, 1500, 2500], row, "right")]
    return pd.DataFrame(
        {
            "ambient": 20 + swing,
            "vibration": 10 + np.where(row < 1100, 0.5, 1.5) * noise[1],
            "power": np.where(row < 1900, 50 + 2 * swing, 58 - 2 * swing) + 0.7 * noise[2],
            "pressure": level + 0.1 * noise[3],
        }
    )


def demo(
    report: Annotated[
        str, option("--report", "FILE", "The page of charts; `bayes-rrnade-demo.html` by default.")
    ] = "bayes-rrnade-demo.html",
    as_json: Json = False,
) -> None:
    """Compare the ways of forgetting on a built-in stream that drifts, and write the page of charts."""
    from ..comparison import compare
    from ..io.outputs import check_files
    from ..io.writer import strict_json

    check_files([], {"--json": "-" if as_json else None, "--report": report})
    console().print(f"{ROWS:,} made-up readings of a machine. The model is told none of this:\n")
    show_table(list(STORY.items()))
    with progress_bar() as update:
        found = compare(drifting_stream(), progress=lambda rows: update(rows, ROWS))
    own = next(method for method in found.methods if method["name"] == "learned")
    console().print("\nPredicting each row and then learning from it, it reports these changes:\n")
    lines = [
        (f"row {c['row']:,}", ", ".join(map(" ".join, zip(c["columns"], c["directions"], strict=True))))
        for c in own["changes"]
    ]
    show_table(lines or [("none", "")])
    show_comparison(found)
    if as_json:
        figures = {name: value for name, value in own.items() if not name.startswith(("name", "gain"))}
        print(strict_json(figures | found.summary))
    found.write_report(report, title="Made-up readings of a machine")
    console().print()
    say(f"Open {report} for the charts. Then try your own rows: bayes-rrnade compare FILE --report page.html")
