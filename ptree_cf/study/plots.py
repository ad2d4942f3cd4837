"""A plot for each of the study's tables. Figures are made without pyplot, so need no display."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ptree_cf.study.experiments import Result

_MARKERS = "osD^vP"
_LEGENDS = {
    "plain": "plain",
    "log": "log correction",
    "agreement": "agreement correction",
    "effects": "item effects",
    "both": "item effects and log",
}
_ERROR = "RMSE (lower is better)"


def draw(results: Mapping[str, Result], folder: Path) -> dict[str, Path]:
    """Write a PNG file for each result, and return their paths."""
    painters: dict[str, Callable[[Figure, pl.DataFrame], None]] = {
        "neighbors": partial(_lines, label="neighbours, K"),
        "closure": _closure,
        "svd": lambda figure, table: _lines(figure, table.select("factors", "rmse"), "factors"),
    }
    paths = {}
    for name, (title, _, table) in results.items():
        figure = Figure(figsize=(8, 4), dpi=120, layout="constrained")
        figure.suptitle(title)
        painters.get(name, _dots)(figure, table)
        for axes in figure.axes:
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
        if len(figure.axes[0].get_legend_handles_labels()[1]) > 1:
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
        paths[name] = folder / f"{name}.png"
        figure.savefig(paths[name])
    return paths


def _lines(figure: Figure, table: pl.DataFrame, label: str) -> None:
    _plot_columns(axes := figure.add_subplot(), table)
    axes.set(xlabel=label, ylabel=_ERROR)
    axes.ticklabel_format(axis="y", useOffset=False)


def _plot_columns(axes: Axes, table: pl.DataFrame) -> None:
    """Each column against the first."""
    steps, *columns = table.get_columns()
    for column, marker in zip(columns, _MARKERS, strict=False):
        axes.plot(steps, column, marker=marker, label=column.name)
    axes.set_xticks(steps.to_list())


def _closure(figure: Figure, table: pl.DataFrame) -> None:
    table = table.with_columns(change=pl.col("closed") - pl.col("open"))
    shares, changes = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    for axes, values in (shares, "enlarged"), (changes, "change"):
        _plot_columns(axes, table.pivot("similarity", index="k", values=values))
        axes.set_xlabel("neighbours, K")
    shares.set_ylabel("neighbourhoods that ties enlarge")
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    changes.set_ylabel("RMSE, closed less open")


def _dots(figure: Figure, table: pl.DataFrame) -> None:
    """A row of dots for each row. Bars would have to start at 0, and hide the differences."""
    axes, names = figure.add_subplot(), table[:, 0].to_list()
    errors = [name for name in table.columns if name == "rmse" or name in _LEGENDS]
    for at, (name, marker) in enumerate(zip(errors, _MARKERS, strict=False)):
        rows = [row + 0.16 * (at - (len(errors) - 1) / 2) for row in range(len(names))]
        axes.plot(table[name], rows, marker, label=_LEGENDS.get(name))
    if errors == ["rmse"]:
        for row, error in enumerate(table["rmse"]):
            axes.annotate(f"{error:.4f}", (error, row), (7, -3), textcoords="offset points")
        axes.margins(x=0.15)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=_ERROR, ylim=(len(names) - 0.5, -0.5))
    axes.ticklabel_format(axis="x", useOffset=False)
