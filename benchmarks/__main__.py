"""The command line. Heavy modules are imported late, once the process's threads are settled."""

import gc
import os
import time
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
# These would hold a library to slower kernels, or to other threads than the rest have.
UNFAIR_VARIABLES = (
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "POLARS_MAX_THREADS",
)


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
    help="Report the best of this many runs. If a side is slow, every side runs once.",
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

    Real data comes from the folders in PTREE_DATA. The latest rows of every benchmark and workload
    are gathered in results.md and results.png, in build/benchmarks. Delete the folder results
    there to forget the earlier runs.
    """
    threads = _limit_cpus(threads)
    for variable in UNFAIR_VARIABLES:
        os.environ.pop(variable, None)

    from benchmarks.harness import report, results
    from benchmarks.harness.measure import Settings, WrongAnswer

    modules = {
        name: import_module(f"benchmarks.{folder}.{name}")
        for name, folder in BENCHMARKS.items()
        if not names or name in names or folder in names
    }
    _check_known(only, [module.WORKLOADS for module in modules.values()], "--workload")
    _check_known(models, [getattr(module, "MODELS", ()) for module in modules.values()], "--model")

    settings = Settings(threads, repeats, models)
    heading, wrong = report.heading(settings), []
    click.echo(heading)
    gc.freeze()  # or the collection before each timing would go through every imported module
    for name, module in modules.items():
        for workload in module.WORKLOADS:
            if only and workload not in only:
                continue
            rows, start = [], time.perf_counter()
            try:
                for row in module.run(workload, settings):
                    rows.append(row)
                    click.echo(report.line(row))
            except WrongAnswer as error:
                wrong.append(f"wrong answer in {name} on {workload}: {error}")
                click.echo(wrong[-1], err=True)
                results.forget(name, workload)
            else:
                results.keep(name, workload, heading, rows, is_partial=bool(models))
                click.echo(f"{name} on {workload}: {time.perf_counter() - start:.0f} s", err=True)
    results.publish(BENCHMARKS)
    if wrong:
        raise click.ClickException("\n".join(wrong))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
