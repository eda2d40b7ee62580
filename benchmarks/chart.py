"""Draws the chart of docs/performance.md."""

from collections.abc import Mapping
from pathlib import Path


def draw(path: Path, seconds: Mapping[str, tuple[float, float]], orders: int) -> None:
    """`seconds` has ours and the baseline's, by case."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.subplots()
    for side, (label, colour) in enumerate({"datalake": "#b8860b", "baseline": "#b0b4ba"}.items()):
        places = [position + side * 0.38 for position in range(len(seconds))]
        lengths = [pair[side] for pair in seconds.values()]
        bars = axes.barh(places, lengths, 0.36, label=label, color=colour)
        axes.bar_label(bars, fmt="%.1f s", padding=3)
    axes.set_yticks([position + 0.19 for position in range(len(seconds))], list(seconds))
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.xaxis.set_visible(False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.set_title(f"Load, build and test {orders:,} orders", loc="left")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=130)
