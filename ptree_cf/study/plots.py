"""A plot for each of the study's tables. They are drawn without pyplot, so need no display."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ptree.storage.atomic_write import replacing
from ptree_cf.study.experiments import StudyTable

_MARKERS = "osD^vP"
_LEGEND_LABELS = {
    "plain": "plain",
    "log": "log correction",
    "agreement": "agreement correction",
    "effects": "item effects",
    "both": "item effects and log",
}
_DOT_SPACING = 0.16  # between the dots of one row, as a share of the distance between rows
_RMSE_LABEL = "RMSE (lower is better)"


def draw_plots(results: Mapping[str, StudyTable], folder: Path) -> dict[str, Path]:
    """Write a PNG file for each result, and return their paths."""
    plotters: dict[str, Callable[[Figure, pl.DataFrame], None]] = {
        "neighbors": partial(_plot_lines, label="neighbours, K"),
        "closure": _plot_closure,
        "svd": lambda figure, table: _plot_lines(
            figure, table.select("factors", "rmse"), "factors"
        ),
    }
    paths = {}
    for name, (title, _, table) in results.items():
        figure = Figure(figsize=(8, 4), dpi=120, layout="constrained")
        figure.suptitle(title)
        plotters.get(name, _plot_dots)(figure, table)
        for axes in figure.axes:
            axes.grid(alpha=0.3)
            axes.spines[["top", "right"]].set_visible(False)
        if len(figure.axes[0].get_legend_handles_labels()[1]) > 1:
            figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center")
        paths[name] = folder / f"{name}.png"
        with replacing(paths[name]) as temporary:
            figure.savefig(temporary, format="png")
    return paths


def _plot_lines(figure: Figure, table: pl.DataFrame, label: str) -> None:
    axes = figure.add_subplot()
    _plot_columns(axes, table)
    axes.set(xlabel=label, ylabel=_RMSE_LABEL)
    axes.ticklabel_format(axis="y", useOffset=False)


def _plot_columns(axes: Axes, table: pl.DataFrame) -> None:
    """Plot each column as a line against the first column."""
    steps, *columns = table.get_columns()
    for column, marker in zip(columns, _MARKERS, strict=False):
        axes.plot(steps, column, marker=marker, label=column.name)
    axes.set_xticks(steps.to_list())


def _plot_closure(figure: Figure, table: pl.DataFrame) -> None:
    """Plot how often ties enlarge a neighbourhood, beside the change in RMSE that they cause."""
    table = table.with_columns(change=pl.col("closed") - pl.col("open"))
    shares, changes = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    for axes, values in (shares, "enlarged"), (changes, "change"):
        _plot_columns(axes, table.pivot("similarity", index="k", values=values))
        axes.set_xlabel("neighbours, K")
    shares.set_ylabel("neighbourhoods that ties enlarge")
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    changes.set_ylabel("RMSE, closed minus open")


def _plot_dots(figure: Figure, table: pl.DataFrame) -> None:
    """Plot each row's RMSEs as dots. Bars would have to start at 0, which hides the differences."""
    axes = figure.add_subplot()
    names = table[:, 0].to_list()
    rmse_columns = [name for name in table.columns if name == "rmse" or name in _LEGEND_LABELS]
    for at, (name, marker) in enumerate(zip(rmse_columns, _MARKERS, strict=False)):
        offset = _DOT_SPACING * (at - (len(rmse_columns) - 1) / 2)
        rows = [row + offset for row in range(len(names))]
        axes.plot(table[name], rows, marker, label=_LEGEND_LABELS.get(name))
    if rmse_columns == ["rmse"]:
        for row, error in enumerate(table["rmse"]):
            axes.annotate(f"{error:.4f}", (error, row), (7, -3), textcoords="offset points")
        axes.margins(x=0.15)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=_RMSE_LABEL, ylim=(len(names) - 0.5, -0.5))
    axes.ticklabel_format(axis="x", useOffset=False)
