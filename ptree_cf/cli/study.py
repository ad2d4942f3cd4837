"""`ptree-cf study`"""

import warnings
from pathlib import Path
from typing import Any

import click

from ptree import terminal
from ptree_cf.cli import inputs, output
from ptree_cf.cli.model_flags import seed_and_limits
from ptree_cf.cli.scoring import describe


@click.command()
@click.argument("ratings", type=terminal.FILE_OR_FOLDER)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="study",
    show_default=True,
    help="The folder for the tables and plots.",
)
@click.option(
    "--sample",
    type=click.IntRange(1),
    default=10_000,
    show_default=True,
    help="The test ratings for models that compare users, which are slower.",
)
@inputs.split_flags
@seed_and_limits
@inputs.reading_flags
def study(ratings: str, out: Path, sample: int, **flags: Any) -> None:
    """Rerun Lu and Perrizo's comparison of similarities, corrections and models on RATINGS.

    Writes each table as CSV, each plot as PNG, and all of them in study.md.
    """
    from ptree_cf.study import experiments, report

    inputs.refuse_together("test", "probe", "holdout")
    inputs.refuse_together("test", "probe", "by")
    with terminal.working("Reading"):
        whole = inputs.read(ratings, flags)
        (train, test), how = inputs.hold_out(whole, flags)
    if train.is_purchase_log or test.is_purchase_log:
        raise ValueError(
            "the study needs ratings, not a purchase log: name their column with rating="
        )
    out.mkdir(parents=True, exist_ok=True)  # fail before the work, not after it
    summary = f"{describe(whole)}. {how}"
    click.echo(f"{summary} {output.machine(flags['threads'])}\n")
    with terminal.working("Study"):
        limits = {name: flags[name] for name in ("seed", "memory", "threads")}
        results = experiments.run(train, test, sample=sample, **limits)
        try:
            from ptree_cf.study.plots import draw
        except ImportError:
            warnings.warn("no plots were drawn: pip install 'ptree-cf[plot]'", stacklevel=1)
            pictures = {}
        else:
            pictures = draw(results, out)
        report.write(results, pictures, summary, out)
    for result in results.values():
        click.echo(result.title)
        output.write(report.cells(result.table))
    click.echo(f"Wrote {out / 'study.md'}, with {len(results)} tables and {len(pictures)} plots.")
