"""The headings and number formats with which `ptree-cf` prints its results."""

from typing import Any

import ptree
from ptree import terminal
from ptree.parallel.threads import thread_count

_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "ndcg": "NDCG",
    "fit_seconds": "fit",
    "predict_seconds": "predict",
    "list_seconds": "lists",
}
_CELL_FORMATS = {
    **dict.fromkeys(["rmse", "mae", "ndcg", "precision", "recall"], "{:.4f}"),
    **dict.fromkeys(["score", "similarity", "deviation", "contribution"], "{:.4f}"),
    **dict.fromkeys(["fallbacks", "coverage"], "{:.1%}"),
    **dict.fromkeys(["fit_seconds", "predict_seconds", "list_seconds"], "{:.2f} s"),
    "prediction": "{:.2f}",
    "rating": "{:g}",
}


def describe_machine(threads: int | None) -> str:
    return f"Kernels: {ptree.isa()}. Threads: {thread_count(threads)}."


def print_results(rows: Any, output_format: str = "table") -> None:
    terminal.print_rows(rows, output_format, _CELL_FORMATS, _HEADINGS)
