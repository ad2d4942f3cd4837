"""The command line. Heavy modules are imported late, once the process's threads are settled."""

import os
from collections import defaultdict
from importlib import import_module

import click

# The folder of each benchmark, in the order of the report.
BENCHMARKS = {
    "neighbors": "cf",
    "real_neighbors": "cf",
    "build": "cf",
    "reading": "cf",
    "netflix": "cf",
    "predict": "cf",
    "slope_one": "cf",
    "svd": "cf",
    "bayesian": "cf",
    "lists": "cf",
    "limited": "cf",
    "study": "cf",
    "counts": "engine",
    "queries": "engine",
    "arithmetic": "engine",
    "classify": "engine",
    "itemsets": "engine",
    "shapes": "cf",
    "calls": "cf",
    "tables": "engine",
    "analyst": "engine",
    "cluster": "cf",
    "accuracy": "cf",
    "quality": "logs",
    "signals": "logs",
    "fitting": "logs",
    "serving": "logs",
    "filters": "logs",
    "server": "logs",
    "memory": "logs",
}
FOLDERS = tuple(dict.fromkeys(BENCHMARKS.values()))


def _limit_cpus(threads: int | None) -> int:
    """Keep the process to ``threads`` CPUs, which also limits calls that take no thread count."""
    if not hasattr(os, "sched_getaffinity"):
        return threads or os.cpu_count() or 1
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[:threads])
    return threads or len(cpus)


def _check_known(given: tuple[str, ...], choices: list[tuple[str, ...]], flag: str) -> None:
    known = dict.fromkeys(name for names in choices for name in names)
    for name in given:
        if name not in known:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(known)}", param_hint=flag)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*BENCHMARKS, *FOLDERS]))
@click.option(
    "--workload", "only", multiple=True, help="Run only this workload, such as 10M. Repeatable."
)
@click.option(
    "--model",
    "models",
    multiple=True,
    help="In the benchmarks of logs, run only this model or peer, such as ALS or irspack-iALS. "
    "Repeatable.",
)
@click.option(
    "--threads", type=click.IntRange(min=1), help="For us and for the peers.  [default: all CPUs]"
)
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    help="Report the best of this many runs. A peer that takes over 10 s runs once.",
)
def main(
    names: tuple[str, ...],
    only: tuple[str, ...],
    models: tuple[str, ...],
    threads: int | None,
    repeats: int,
) -> None:
    """Run the named benchmarks (default: all) beside their peers, and print a Markdown table.

    A folder's name, such as logs, stands for all the benchmarks in it.

    The table and its plot are also written to build/benchmarks. Real ratings and scenes come from
    the folders in PTREE_DATA. For each of predict and slope_one on 10M, Surprise needs about ten
    minutes and up to 16 GB to fit.
    """
    threads = _limit_cpus(threads)
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)  # these would hold a peer to slower kernels

    from benchmarks.harness import plot, report, workloads
    from benchmarks.harness.measure import Settings, WrongAnswer

    modules = {
        name: import_module(f"benchmarks.{folder}.{name}")
        for name, folder in BENCHMARKS.items()
        if not names or name in names or folder in names
    }
    _check_known(only, [module.WORKLOADS for module in modules.values()], "--workload")
    _check_known(models, [getattr(module, "MODELS", ()) for module in modules.values()], "--model")

    settings = Settings(threads, repeats, models)
    lines, rows = [report.heading(settings)], defaultdict(list)
    click.echo(lines[0])
    for name, module in modules.items():
        for workload in module.WORKLOADS:
            if only and workload not in only:
                continue
            try:
                for row in module.run(workload, settings):
                    rows[name].append(row)
                    lines.append(report.line(row))
                    click.echo(lines[-1])
            except WrongAnswer as error:
                raise click.ClickException(f"wrong answer on {workload}: {error}") from error
    workloads.FOLDER.mkdir(parents=True, exist_ok=True)
    (workloads.FOLDER / "results.md").write_text("\n".join([*lines, ""]), encoding="utf-8")
    plot.draw(rows, workloads.FOLDER / "results.png")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
