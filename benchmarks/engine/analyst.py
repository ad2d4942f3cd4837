"""An analyst's questions on real tables, beside the faster of Polars and DuckDB.

Everyone starts from a table in memory in its own form. The peers hold the types that a reader gives
and that our answers have: 64-bit numbers and plain text. In `narrow-tables`, their text is
dictionary-encoded and their integers take 32 bits where they fit, as an expert would arrange.

Polars gets the quicker of its two engines. A larger table repeats the real one, so it has the same
groups. The three sides do not take turns, since only one holds its table at a time. Our answers and
Polars' are checked against DuckDB's.
"""

import statistics
import warnings
from collections.abc import Iterator
from functools import partial

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs

import ptree
from benchmarks.engine.questions import FLIGHTS, GROCERIES, ORDERS, Question
from benchmarks.harness import workloads
from benchmarks.harness.measure import Settings, best_time_per_call, require
from benchmarks.harness.report import Row, compare_times, speed_target, times

COPIES = {"real-tables": 1, "narrow-tables": 1, "30x-tables": 30}
WORKLOADS = tuple(COPIES)
# For each data set: its file, how to read it, and its questions.
TABLES = {
    "nycflights13": ("flights.csv", {}, FLIGHTS),
    "online-retail": ("online-retail.csv.gz", {}, ORDERS),
    "completejourney": ("transactions.parquet", {"decimals": 2}, GROCERIES),
}
MEAN_TARGET, LEAST_TARGET = 3, 0.7


def run(workload: str, settings: Settings) -> Iterator[Row]:
    ratios, copies = [], COPIES[workload]
    for name, (file, options, questions) in TABLES.items():
        if (path := workloads.find_real(name, file)) is None:
            continue
        with warnings.catch_warnings(action="ignore"):  # that invoice numbers are read as text
            table = ptree.read_table(path, **options)
        frame = narrowed(table.rows()) if workload == "narrow-tables" else table.rows()
        duck = _time_duckdb(frame, copies, questions, settings)
        polars = _time_polars(frame, copies, questions, [answer for _, answer in duck], settings)
        table = ptree.Table.concat([table] * copies)
        for question, polars_seconds, (duck_seconds, expected) in zip(
            questions, polars, duck, strict=True
        ):
            ours, found = best_time_per_call(settings.repeats, partial(question.ours, table))
            check(question, found, expected)
            theirs, peer = min((polars_seconds, "Polars"), (duck_seconds, "DuckDB"))
            ratios.append(theirs / ours)
            label = f"{name}, {len(table):,} rows"
            yield compare_times(question.name, label, ours, peer, theirs, LEAST_TARGET)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        work = f"geometric mean of {len(ratios)} questions"
        yield Row(work, workload, "", "", times(mean), speed_target(mean, MEAN_TARGET))


def narrowed(frame: pl.DataFrame) -> pl.DataFrame:
    texts = frame.select(cs.string())
    small = [each.name for each in frame.select(cs.integer()) if each.abs().max() < 2**31]
    return frame.cast(
        {each.name: pl.Enum(each.drop_nulls().unique().sort()) for each in texts}
        | dict.fromkeys(small, pl.Int32)
    )


def _time_polars(
    frame: pl.DataFrame,
    copies: int,
    questions: list[Question],
    answers: list[pl.DataFrame],
    settings: Settings,
) -> list[float]:
    asked = " ".join(each.sql for each in questions)
    used = [name for name in frame.columns if name in asked or "select *" in asked]
    rows = pl.concat([frame.select(used)] * copies).rechunk().lazy()

    def ask(question: Question, engine: str) -> pl.DataFrame:
        return question.polars(rows).collect(engine=engine)

    def seconds_for(question: Question, expected: pl.DataFrame, engine: str) -> float:
        seconds, found = best_time_per_call(settings.repeats, ask, question, engine)
        check(question, _in_order(question, found), expected)
        return seconds

    return [
        min(seconds_for(question, expected, engine) for engine in ("in-memory", "streaming"))
        for question, expected in zip(questions, answers, strict=True)
    ]


def _time_duckdb(
    frame: pl.DataFrame, copies: int, questions: list[Question], settings: Settings
) -> list[tuple[float, pl.DataFrame]]:
    with duckdb.connect(config={"threads": settings.threads}) as database:
        database.register("source", frame.to_arrow())
        columns = []
        for name, kind in frame.schema.items():
            if kind == pl.Enum:
                labels = f"select distinct {name} from source where {name} is not null order by 1"
                database.execute(f"create type {name}_labels as enum ({labels})")
            columns.append(f"{name}::{name}_labels as {name}" if kind == pl.Enum else f'"{name}"')
        database.execute(f"create table one as select {', '.join(columns)} from source")
        database.execute(f"create table t as {' union all '.join(['from one'] * copies)}")

        def ask(question: Question) -> object:
            return database.sql(question.sql).to_arrow_table()

        found = (best_time_per_call(settings.repeats, partial(ask, each)) for each in questions)
        return [(seconds, pl.DataFrame(answer)) for seconds, answer in found]


def _in_order(question: Question, answer: pl.DataFrame) -> pl.DataFrame:
    """Sort a peer's groups as ours are sorted, unless the question gives an order."""
    answer = answer.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    if "group by" in question.sql and "order by" not in question.sql:
        return answer.sort(answer.columns, nulls_last=True)
    return answer


def check(question: Question, found: object, expected: pl.DataFrame) -> None:
    """Require the same values, apart from the rounding in DuckDB's sums of floats."""
    frame = found if isinstance(found, pl.DataFrame) else pl.DataFrame([[found]])
    require(frame.shape == expected.shape, f"{question.name}: {frame.shape}, not {expected.shape}")
    for ours, theirs in zip(frame, _in_order(question, expected), strict=True):
        same_type = theirs.cast(ours.dtype if not ours.dtype.is_integer() else pl.Float64)
        if ours.dtype.is_float():
            is_same = np.allclose(ours, same_type, rtol=1e-8, atol=1e-6, equal_nan=True)
        else:
            is_same = ours.cast(same_type.dtype).equals(same_type)
        require(is_same, f"{question.name}: {ours.name} differs from DuckDB's")
