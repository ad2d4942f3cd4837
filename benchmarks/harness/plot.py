"""Every ratio to a peer in one picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness.report import Row

MET = {"color": "#0072b2", "label": "target met, or none"}
MISSED = {"color": "#d55e00", "marker": "x", "label": "target missed"}


def draw(rows: Mapping[str, Sequence[Row]], path: Path) -> None:
    """Draw a line for each benchmark, with a dot for each of its times beside a peer's."""
    ratios = {name: list(filter(_is_beside_a_peer, rows[name])) for name in rows}
    ratios = {name: found for name, found in ratios.items() if found}
    figure = Figure((8, 1.4 + 0.32 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    for is_missed, style in (False, MET), (True, MISSED):
        dots = [
            (float(row.ratio.partition("x")[0].replace(",", "")), line)
            for line, found in enumerate(ratios.values())
            for row in found
            if ("missed" in row.target) == is_missed
        ]
        axes.scatter([x for x, _ in dots], [y for _, y in dots], 24, alpha=0.7, **style)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="The peer's time over ours (right of the line is faster)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.grid(alpha=0.25)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def _is_beside_a_peer(row: Row) -> bool:
    """A summary has no time of ours, and some rows compare two ways of our own."""
    return "x" in row.ratio and bool(row.ours) and not row.peer.startswith(("own ", "one process"))
