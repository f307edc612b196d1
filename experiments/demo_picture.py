"""Draws docs/demo.png, the picture in the README: `python -m experiments.demo_picture`."""

import argparse
import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from bayes_rrnade import compare
from bayes_rrnade.app.cli.demo import drifting_stream
from bayes_rrnade.app.report import drawing, method_charts, sections, stream_charts


def draw(path: Path) -> None:
    comparison = compare(drifting_stream())
    recorder, ranking = comparison._recorder, comparison._ranking
    parts = [part for part in sections.shown_parts(recorder) if part[0].startswith("linear")]
    with drawing.styled():
        figure, png = Figure((drawing.WIDTH, 8.6), layout="constrained"), io.BytesIO()
        data, memory, methods = figure.subfigures(3, height_ratios=(4.2, 1.7, 2.7), hspace=0.02)
        stream_charts.draw_bands(data, recorder, ["power", "pressure", "vibration"])
        stream_charts.draw_memory(memory, recorder, [(part, column, column) for part, _, column in parts])
        memory.axes[0].set_title("What each column's regression remembers: pale is where it let go")
        lead, grid = methods.subplots(1, 2, width_ratios=(1, 1.05))
        method_charts.draw_lead(lead, recorder, ranking)
        method_charts.draw_grid(grid, ranking)
        figure.savefig(png, dpi=150, bbox_inches="tight", pad_inches=0.15)
    Image.open(png).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(
        path, optimize=True
    )
    print(comparison.verdict, f"{path}: {path.stat().st_size / 1000:.0f} kB", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "docs" / "demo.png")
    draw(parser.parse_args().out)
