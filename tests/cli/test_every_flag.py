"""Every flag of every command of both programs changes something, or is refused.

The flags are found by walking the commands, so a new flag fails until it has a case here. A case is
the rest of a command line, and the flag to add to it.
"""

import contextlib
import io
import json
import os
import shlex
import shutil
import sys
from functools import cache
from pathlib import Path

import click
import numpy as np
import polars as pl
import pytest
import rasterio
import xlsxwriter
from support.polygons import box, write_polygons
from support.rasters import TRANSFORM, write_raster

import ptree
import ptree.cli
import ptree_cf as cf
import ptree_cf.cli
from ptree.parallel import dask
from ptree_cf.cli.inputs import reading_flags
from ptree_cf.study import experiments

pytestmark = pytest.mark.usefixtures("unflushed")

RATINGS = cf.Ratings(*cf.datasets.netflix_like(60, 40))
PROGRAMS = {
    name: program for program in (ptree.cli, ptree_cf.cli) for name in program.commands.commands
}
READING_FLAGS = {option.name for option in click.command()(reading_flags(lambda: None)).params}
FLAGS = [
    (name, option)
    for name, program in PROGRAMS.items()
    for option in program.commands.load(name).params
    if isinstance(option, click.Option)
    # `update` hands its reading flags to the function that `fit` does, and one case shows that.
    and not (name == "update" and option.name in READING_FLAGS - {"where", "mmap"})
]
# What each command is given before a case's own arguments. It writes only into the folder "out".
START = {
    "build": "-o out/trees",
    "classify": "-o out/map.tif --labels labels.tif --block 4",
    "deviations": "-o out/folder",
    "evaluate": "--format json",
    "fit": "-o out/model",
    **dict.fromkeys(["neighbors", "predict", "query"], "--format csv"),
    "lists": "-o out/folder",
    "shard": "-o out/folder",
    "study": "--out out/folder",
    "calc": "-o out/bands.tif",
    "zonal": "--zones zones.gpkg",
    "update": "-o out/model",
}

READ_RATINGS = "evaluate fit study"
READ_TABLES = "build info query"
FIT = "evaluate fit"
ASK = {"predict": "pairs.csv", "recommend": "1", "similar": "1"}

# With the flag, the command succeeds and gives other results than without it.
CHANGES = [
    # Reading ratings
    *((READ_RATINGS, "two.csv", f"--{role} other_{role}") for role in ("user", "item", "rating")),
    *(
        ("shard", "two.parquet", f"--{role} other_{role}")
        for role in ("user", "item", "rating", "time")
    ),
    ("evaluate study", "two.csv --by time", "--time other_time"),
    ("fit", "two.csv", "--time other_time"),
    (FIT, "ratings.csv", "--no-rating"),
    ("shard", "two.parquet", "--no-rating"),
    (READ_RATINGS, "days.csv", "--no-time"),
    (READ_RATINGS, "days.csv", "--date-order dmy"),
    ("shard", "days.parquet", "--no-time"),
    ("shard", "days.parquet", "--date-order dmy"),
    (READ_RATINGS, "twice.csv --duplicates first", "--duplicates last"),
    ("shard", "twice.parquet --duplicates first", "--duplicates last"),
    (READ_RATINGS, "matrix.csv", "--wide"),
    (READ_RATINGS, "matrix.csv --wide", "--missing 5"),
    (READ_RATINGS, "matrix.csv --wide", "--no-user"),
    (FIT, "baskets.txt", "--sequences"),
    (FIT, "baskets.txt", "--baskets"),
    (FIT, "baskets.txt --baskets", "--separator 1"),
    (FIT, "baskets.txt --baskets", "--ids"),
    ("fit", "baskets.txt --baskets", "--order line"),
    ("evaluate", "baskets.txt --baskets --by last", "--order line"),
    ("fit", "baskets.txt --sequences --order line", "--order file"),
    (READ_RATINGS, "ratings.csv", "--where rating>2"),
    ("shard", "two.parquet", "--where rating>2"),
    *(
        (commands, f"{file} {line}", flag)
        for commands, file in [(FIT, "log.csv"), ("shard", "log.parquet")]
        for line, flag in [
            ("", "--weight n"),
            ("--weight n", "--weight-map 0=1,1=0,2=5"),
            ("", "--session visit"),
            ("--session visit", "--no-user"),
        ]
    ),
    (READ_RATINGS, "log.csv --rating n --duplicates last", "--session visit"),
    (READ_RATINGS, "utf16.csv", "--encoding utf-16"),
    (READ_RATINGS, "words.csv", "--no-header"),
    (READ_RATINGS, "book.xlsx", "--sheet ratings"),
    ("predict", "knn headless.csv --user 1 --item 2", "--header"),
    ("predict", "knn book.xlsx", "--sheet ratings"),
    ("predict", "knn utf16.csv", "--encoding utf-16"),
    # Splits and models
    (READ_RATINGS, "ratings.csv", "--probe pairs.csv"),
    *(("evaluate study", "two.csv", flag) for flag in ("--holdout 0.5", "--by time", "--seed 1")),
    ("evaluate study", "train.csv", "--test test.csv"),
    (READ_RATINGS, "ratings.csv --probe book.xlsx", "--probe-sheet table"),
    ("evaluate study", "train.csv --test second.xlsx", "--test-sheet test"),
    (FIT, "ratings.csv --model svd --item-features second.xlsx", "--item-features-sheet titles"),
    ("evaluate", "ratings.csv", "--folds 2"),
    ("evaluate", "ratings.csv", "--top 3"),
    *(
        (FIT, "ratings.csv", flag)
        for flag in (
            *("--model slope-one", "--k 2", "--similarity cosine", "--correction log"),
            *("--effects none", "--damping 9"),
        )
    ),
    (FIT, "ratings.csv --k 1 --similarity cosine --correction none", "--open"),
    *(
        (command, line, flag)
        for command, line in [("fit", "ratings.csv"), ("evaluate", "ratings.csv -n 5")]
        for flag in ("--list-k 2", "--cooccurrence-damping 0")
    ),
    (FIT, "ratings.csv --model slope-one", "--scheme basic"),
    *(
        (FIT, "ratings.csv --model svd --epochs 3 --factors 4", flag)
        for flag in (
            *("--factors 2", "--epochs 2", "--learning-rate 0.001", "--regularization 0.5"),
            *("--item-features titles.csv", "--seed 1"),
        )
    ),
    (FIT, "ratings.csv --model bayesian-svd --sweeps 3", "--sweeps 2"),
    (FIT, "ratings.csv --model local-svd", "--support-users 1"),
    (FIT, "ratings.csv --model local-svd", "--support-items 1"),
    ("evaluate", "orders.parquet", "--half-life 2d"),
    ("fit", "orders.parquet --model popular", "--half-life 2d"),
    *(
        (command, f"orders.parquet --model {model}", flag)
        for command in ("evaluate", "fit")
        for model, flag in (
            ("sparse-ease", "--popularity-penalty 0"),
            ("sparse-ease", "--activity-exponent 1"),
            ("als --factors 4 --regularization 1", "--alpha 300"),
        )
    ),
    *(("evaluate", "orders.parquet", flag) for flag in ("--test 28d", "--by last")),
    (FIT, "orders.parquet", "--mix-holdout random"),
    # A saved model
    *(
        ("update", "knn --remove-user 1", flag)
        for flag in (
            "--add twice.csv --duplicates last",
            "--remove-user 2",
            "--remove-item 2",
            "--out out/other",
        )
    ),
    ("update", "knn --remove-user 1 --add ratings.csv", "--where rating>2"),
    ("recommend", "knn 1", "--user 2"),
    ("recommend", "knn 1", "--history 2"),
    ("recommend", "knn 1 -n 40 --include-seen", "--include-seen only"),
    *((name, f"knn {ask}", "--titles titles.csv") for name, ask in ASK.items()),
    *((name, f"knn {ask} --titles titles.csv", "--title genres") for name, ask in ASK.items()),
    *(
        (name, f"knn {ask} --titles second.xlsx", "--titles-sheet titles")
        for name, ask in ASK.items()
    ),
    ("recommend similar", "knn 1 --titles titles16.csv", "--encoding utf-16"),
    *((name, f"knn {ask}", "--format json") for name, ask in ASK.items()),
    ("predict", "knn two.csv", "--user other_user"),
    ("predict", "knn two.csv", "--item other_item"),
    ("predict", "timed two.csv", "--time other_time"),
    ("predict", "timed two.csv", "--no-time"),
    ("predict", "dated days.csv", "--date-order dmy"),
    ("recommend similar", "knn", "--all"),
    ("recommend similar", "knn 1", "-n 2"),
    ("recommend", "knn --history 1", "--history 2"),
    *(
        ("recommend", "knn 1 -n 40", flag)
        for flag in ("--allow 3", "--include-seen", "--rank-by rating", "--explain")
    ),
    ("recommend", "knn 1 -n 40 --include-seen", "--deny 3"),
    # Shards
    ("shard", "two.parquet", "--shards 2"),
    *(
        ("lists", "knn shards", flag)
        for flag in ("-n 2", "--allow 3", "--deny 3", "--include-seen", "--out out/other")
    ),
    *(
        ("neighbors", "shards", flag)
        for flag in ("-n 2", "--similarity cosine", "--correction log", "--format json")
    ),
    # Tables
    *(
        (commands, f"{line} {more}", flag)
        for commands, more in [
            ("build info", ""),
            ("query", "--rows --format json"),
            ("rules", "--form columns --itemsets"),
        ]
        for line, flag in [
            ("colors.csv", "--no-header"),
            ("book.xlsx", "--sheet table"),
            ("scene.tif", "--raw"),
            ("tildes.csv", "--separator ~"),
            ("table16.csv", "--encoding utf-16"),
            ("table.csv", "--columns n"),
            ("table.csv", "--text n"),
            ("table.csv", "--null-values red"),
            ("dates.csv", "--date-order dmy"),
        ]
    ),
    ("info query", "table.csv", "--format json"),
    ("rules", "baskets.txt", "--format json"),
    *(
        ("query", "table.csv", flag)
        for flag in (
            *("--where n>2", "--group-by color", "--quantile n 0.9", "--rows"),
            *(f"--{name} n" for name in ("sum", "mean", "var", "min", "max", "median")),
            *("--std n", "--n-unique n", "--corr n x", "--describe"),
        )
    ),
    *(
        ("query", f"table.csv {shown} {before}", flag)
        for shown in ("--rows", "--group-by n --max x")
        for before, flag in [("", "--limit 2"), ("--sort n", "--descending")]
    ),
    ("query", "table.csv --rows", "--sort x"),
    ("query", "table.csv --group-by n --max x", "--sort 'max x'"),
    *(
        (commands, f"{files} {more}", flag)
        for commands, more in [("build info", ""), ("query", "--rows")]
        for files, flag in [
            ("table.csv", "--derive y=n*x"),
            ("table.ptree", "--decimals x=0"),
            ("table.csv orders.csv", "--union"),
        ]
    ),
    ("query", "scene.tif", "--mask out/mask.tif"),
    # Rules
    *(
        ("rules", "baskets.txt --format csv", flag)
        for flag in (
            *("--min-support 0.3", "--min-count 9", "--min-confidence 0.9", "--max-size 2"),
            *("--max-consequent 1", "--by-lift", "--itemsets", "--top 1"),
            *("--min-lift 1.1", "--consequent 10", "--closed", "--maximal"),
        )
    ),
    ("rules", "baskets.txt", "--out out/rules.csv"),
    *(
        ("rules", f"orders.csv --itemsets --format csv {line}", flag)
        for line, flag in [
            ("", "--where till>0"),
            ("", "--title brand"),
            ("", "--titles titles.csv"),
            ("--titles titles.csv", "--title genres"),
            ("--titles orders.csv --title till", "--titles-id brand"),
            ("--titles second.xlsx", "--titles-sheet titles"),
            ("--titles titles16.csv", "--titles-encoding utf-16"),
        ]
    ),
    ("rules", "baskets.txt --max-results 1", "--max-results 99999"),
    ("rules", "table.csv --form columns", "--intervals 2"),
    ("rules", "flags.csv --no-basket --form columns --itemsets", "--form matrix"),
    *(
        ("rules", "orders.csv --itemsets --format csv", flag)
        for flag in (
            *("--basket till", "--item brand", "--user till", "--no-user"),
            *("--quantity kept", "--no-quantity"),
        )
    ),
    ("rules", "flags.csv --itemsets", "--no-basket"),
    # Scenes
    *(
        ("classify", "scene.tif", flag)
        for flag in (
            *("--labels other-labels.tif", "--k 1", "--metric chebyshev", "--unlabeled 3"),
            *("--sample 99", "--block 2", "--folds 2", "--seed 1", "--raw", "--format json"),
        )
    ),
    ("build info calc zonal", "scene.tif", "--names red,nir"),
    ("query", "scene.tif --max red", "--names red,nir"),
    ("classify", "scene.tif --where red>1", "--names red,nir"),
    (f"{READ_TABLES} calc classify zonal", "scene.tif coarse.tif", "--resample bilinear"),
    ("calc classify zonal", "scene.tif", "--where b1>1"),
    *(("calc zonal", "scene.tif", flag) for flag in ("--derive x=b1-b2", "--raw")),
    *(("calc", "scene.tif", flag) for flag in ("--band b1", "--dtype float64", "--out out/b.tif")),
    ("classify", "scene.tif", "--feature b1"),
    ("classify", "scene.tif --labels zones.gpkg --field a", "--field b"),
    ("classify", "scene.tif --labels layers.gpkg --layer a", "--layer b"),
    ("zonal", "scene.tif --zones layers.gpkg --layer a", "--layer b"),
    *(
        ("zonal", "scene.tif", flag)
        for flag in (
            *("--zones layers.gpkg --layer a", "--all-touched", "--format csv", "--out out/z.csv"),
            *(f"--{name} b1" for name in ("count", "sum", "mean", "std", "min", "max", "median")),
            *("--majority b1", "--hectares b1"),
        )
    ),
    # Where and how the results go
    ("evaluate", "ratings.csv", "--format csv"),
    ("recommend similar", "knn 1", "--out out/lists.parquet"),
    ("build", "table.csv", "--out out/other"),
    ("classify", "scene.tif", "--out out/other.tif"),
    ("deviations", "shards", "--out out/other"),
    ("fit study", "ratings.csv", "--out out/other"),
    ("shard", "two.parquet", "--out out/other"),
]

# These must change no answer. A function of the library gets the value, under the name given.
CLIENT = object()
REACHES = [
    (READ_RATINGS, "ratings.csv", "--threads 7", "threads", 7),
    (READ_RATINGS, "ratings.csv", "--memory 7e6", "memory", 7e6),
    ("study", "ratings.csv", "--sample 7", "sample", 7),
    # Each of these is reached before the server binds its socket.
    ("serve", "knn", "--catalog ratings.csv", "catalog", Path("ratings.csv")),
    ("serve", "knn --catalog ratings.csv", "--item code", "item", "code"),
    ("serve", "knn --catalog ratings.csv", "--title label", "title", "label"),
    ("serve", "knn", "--host localhost", "host", "localhost"),
    ("serve", "knn", "--port 7", "port", 7),
    ("serve", "knn", "--workers 7", "workers", 7),
    ("serve", "knn", "--token-file token.txt", "token", "0123456789abcdef"),
    ("serve", "knn", "--allow-host shop.test", "more_hosts", ("shop.test",)),
    ("rules", "baskets.txt", "--threads 7", "threads", 7),
    ("classify", "scene.tif", "--threads 7", "threads", 7),
    *((name, f"knn {ask}", "--mmap", "mmap", True) for name, ask in ASK.items()),
    (READ_RATINGS, "ratings.ptree", "--mmap", "mmap", True),
    ("update", "knn --remove-user 1", "--mmap", "mmap", True),
    (f"{READ_TABLES} rules", "table.ptree", "--mmap", "mmap", True),
    *(
        (commands, line, "--scheduler cluster", "client", CLIENT)
        for commands, line in [
            ("classify", "scene.tif"),
            ("deviations fit neighbors", "shards"),
            ("lists", "knn shards"),
            ("evaluate", "ratings.csv"),
            ("recommend", "knn --all"),
            ("shard", "two.parquet"),
        ]
    ),
    *(
        (commands, line, "--storage-option a=b", "storage_options", {"a": "b"})
        for commands, line in [
            ("deviations fit neighbors", "memory://shards"),
            ("lists", "knn memory://shards"),
            ("shard", "memory://parquet"),
        ]
    ),
]

# The command works without the flag. With it, the flag could have no effect, and so is an error.
REFUSED = [
    *((FIT, "ratings.csv", flag) for flag in ("--epochs 3", "--item-features titles.csv")),
    (FIT, "ratings.csv --model popular", "--memory 1e9"),
    (FIT, "ratings.csv --model blend", "--k 3"),
    (FIT, "ratings.csv --no-rating", "--k 3"),
    (FIT, "ratings.csv --no-rating", "--duplicates first"),
    ("fit", "ratings.csv", "--seed 1"),
    ("fit", "ratings.csv", "--scheduler cluster"),
    *(
        ("fit", "shards -o out/new", flag)
        for flag in ("--k 3", "--no-time", "--storage-option a=b")
    ),
    ("evaluate", "two.csv --by time", "--seed 1"),
    ("evaluate", "ratings.csv", "--list-k 2"),
    *(
        ("evaluate", "train.csv --test test.csv", flag)
        for flag in ("--seed 1", "--holdout 0.5", "--by user", "--folds 2")
    ),
    *(
        (READ_RATINGS, "ratings.csv", flag)
        for flag in ("--mmap", "--separator ,", "--missing 5", "--sheet 1")
    ),
    (READ_RATINGS, "ratings.csv", "--no-user"),
    (READ_RATINGS, "ratings.csv", "--order line"),
    (READ_RATINGS, "ratings.csv", "--weight-map 1=1"),
    (READ_RATINGS, "ratings.ptree", "--where rating>2"),
    (FIT, "baskets.txt --baskets", "--weight 1"),
    (READ_RATINGS, "ratings.csv", "--date-order dmy"),
    (READ_RATINGS, "days.csv --no-time", "--date-order dmy"),
    *((READ_RATINGS, "ratings.ptree", flag) for flag in ("--encoding latin-1", "--user 1")),
    (READ_RATINGS, "two.parquet", "--encoding latin-1"),
    ("recommend similar", "knn 1", "--encoding latin-1"),
    ("recommend similar", "knn 1", "--title genres"),
    *(
        (f"{READ_TABLES} rules", line, flag)
        for line in ("table.ptree", "table.parquet", "scene.tif")
        for flag in ("--no-header", "--separator ,", "--encoding latin-1")
    ),
    *(
        (commands, line, flag)
        for commands, line in [
            (READ_TABLES, "table.csv"),
            ("rules", "table.csv --form columns"),
            ("rules", "baskets.txt"),
        ]
        for flag in ("--mmap", "--raw", "--sheet 1", "--columns nothing", "--text nothing")
    ),
    ("query", "table.csv", "--mask out/mask.tif"),
    *((READ_TABLES, "table.csv", flag) for flag in ("--names a", "--resample nearest")),
    ("classify", "scene.tif", "--field a"),
    ("zonal", "scene.tif --out out/z.csv", "--format json"),
    *(("query", "table.csv", flag) for flag in ("--sort n", "--limit 1", "--descending")),
    *((READ_TABLES, "table.csv", flag) for flag in ("--union", "--decimals x", "--derive n==1")),
    *(
        ("rules", "baskets.txt --itemsets", flag)
        for flag in ("--by-lift", "--min-confidence 0.9", "--max-consequent 1")
    ),
    *(("rules", "baskets.txt --itemsets", flag) for flag in ("--min-lift 1", "--consequent 10")),
    *(("rules", "baskets.txt", flag) for flag in ("--where n>1", "--title 1", "--titles-id 1")),
    ("rules", "baskets.txt --min-count 2", "--min-support 0.3"),
]
# The study needs ratings, so it refuses the flags that make an event log.
ALWAYS_REFUSED = [
    ("study", "ratings.csv", "--no-rating"),
    ("study", "baskets.txt", "--baskets"),
    ("study", "baskets.txt", "--sequences"),
    ("study", "ratings.csv", "--separator ,"),
    ("study", "ratings.csv", "--ids"),
    ("study", "log.csv", "--weight n"),
    ("study", "log.csv --weight n", "--weight-map 0=1,1=1,2=5"),
    ("study", "baskets.txt --sequences", "--order line"),
]


def each(cases):
    return [
        pytest.param(name, *case, id=f"{name} {case[0]} + {case[1]}")
        for names, *case in cases
        for name in names.split()
    ]


def write_ratings(random):
    frame = RATINGS.to_frame()
    frame.write_csv("ratings.csv")
    Path("words.csv").write_text(frame.write_csv().replace("rating", "3"))
    frame.write_csv("headless.csv", include_header=False)
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, rows in ("first", 50), ("table", 20), ("ratings", 99):
            frame.gather_every(len(frame) // rows).write_excel(book, name)
    frame.gather_every(9).select("user", "item").write_csv("pairs.csv")
    for name, part in zip(("train", "test"), cf.split(RATINGS, seed=9), strict=True):
        part.to_frame().write_csv(f"{name}.csv")
    times = 10**9 + random.permutation(len(frame))
    days = [f"{1 + at % 12}/{1 + at % 11}/2024" for at in range(len(frame))]
    frames = {
        "two": frame.with_columns(
            time=times,
            other_user=99 - pl.col("user"),
            other_item=39 - pl.col("item"),
            other_rating=6 - pl.col("rating"),
            other_time=times[::-1],
        ),
        "days": frame.with_columns(time=pl.Series(days)),
        "log": frame.select(
            "item",
            user=pl.when(pl.col("user") % 5 > 0).then("user"),
            visit=pl.col("user") // 2,
            n=pl.int_range(pl.len()) % 3,
        ),
        "twice": pl.concat([frame, frame.with_columns(rating=6 - pl.col("rating"))]),
    }
    for name, content in frames.items():
        content.write_csv(f"{name}.csv")
        content.write_parquet(f"{name}.parquet")
    matrix = pl.DataFrame(random.integers(1, 6, (20, 8)), schema=list("abcdefgh"))
    matrix.with_row_index("x").write_csv("matrix.csv")
    Path("utf16.csv").write_text(frame.write_csv(), "utf-16")
    titles = "item,title,genres\n" + "".join(f"{at},Film {at},{'AB'[at % 2]}\n" for at in range(40))
    Path("titles.csv").write_text(titles)
    Path("titles16.csv").write_text(titles, "utf-16")
    with xlsxwriter.Workbook("second.xlsx") as book:
        for name in "test", "titles":
            pl.read_csv(f"{name}.csv").write_excel(book, name)
    RATINGS.save("ratings.ptree")
    cf.datasets.shop_orders(60, 40).write_parquet("orders.parquet")
    cf.ItemKNN().fit(RATINGS).save("knn")
    cf.BayesianSVD(4).fit(cf.read_ratings("two.csv")).save("timed")
    cf.BayesianSVD(4).fit(cf.read_ratings("days.csv", date_order="dmy")).save("dated")
    cf.shard_ratings("two.parquet", "shards")


def write_tables(random):
    rows = np.arange(40)
    table = pl.DataFrame(
        {"color": np.array(["red", "blue"])[rows % 2], "n": rows % 10, "x": rows % 4 / 2}
    )
    table.write_csv("table.csv")
    table.select("color", shade="color").write_csv("colors.csv")
    table.write_csv("tildes.csv", separator="~")
    table.write_parquet("table.parquet")
    table.with_columns(day=pl.lit("1/2/2024")).write_csv("dates.csv")
    Path("table16.csv").write_text(table.write_csv(), "utf-16")
    ptree.Table(table).save("table.ptree")
    baskets = (random.choice(np.arange(10, 17), 2 + at % 4, replace=False) for at in rows)
    Path("baskets.txt").write_text("".join(f"{' '.join(map(str, each))}\n" for each in baskets))
    Path("token.txt").write_text("0123456789abcdef\n")
    columns = {"user": rows % 3, "basket": rows // 8, "item": rows % 7, "quantity": rows % 5}
    others = {"till": rows % 2, "brand": rows % 4, "kept": rows % 6}
    pl.DataFrame(columns | others).write_csv("orders.csv")
    Path("flags.csv").write_text("tea,milk,jam\n4,1,0\n2,1,1\n3,0,1\n")
    write_raster("scene.tif", random.integers(0, 50, (2, 16, 16), np.uint8))
    with rasterio.open("scene.tif", "r+") as scene:
        scene.scales = 0.1, 2
    for name in "labels.tif", "other-labels.tif":
        write_raster(name, random.integers(1, 4, (16, 16), np.uint8))
    write_raster("coarse.tif", np.eye(8), transform=TRANSFORM @ rasterio.Affine.scale(2))
    halves = [box(0, 0, 16, 7.2), box(0, 9, 16, 16)]
    write_polygons("zones.gpkg", halves, a=[1, 2], b=[2, 1])
    for layer, classes in ("a", [1, 2]), ("b", [2, 1]):
        write_polygons("layers.gpkg", halves, layer=layer, kind=classes)


def describe_split(train, test, *, sample, seed, memory, threads):
    """Stand in for the study's slow experiments, with a table of the ratings that they get."""
    table = pl.concat([train.to_frame(), test.to_frame()]).select("user", "item", "rating")
    return {"svd": experiments.StudyTable("Ratings", "", table.gather_every(1 + len(table) // 9))}


@pytest.fixture(scope="module", autouse=True)
def _folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("flags"))
        patch.setattr(experiments, "run_study", describe_split)
        patch.setitem(sys.modules, "ptree_cf.study.plots", None)
        patch.setattr(dask, "connected", lambda address: contextlib.nullcontext(address and CLIENT))
        write_ratings(np.random.default_rng(0))
        write_tables(np.random.default_rng(0))
        yield


def content_of(path):
    """A file's bytes. A model's would differ by its options alone, so it gives its answers."""
    if path.name == "study.md":  # It repeats some flags, whether they were obeyed or not.
        return None
    if path.name != "model":
        return path.read_bytes()
    model = cf.load(path)
    frame = model.ratings.events()
    answers = [frame, model.recommend(n=5)]
    if model.predicts_ratings and not model.ratings.is_event_log:
        answers.append(model.predict(frame["user"][:60], frame["item"][-60:], details=True))
    return [table.rows() for table in answers]


@cache
def run(name, line):
    """Return a command's status, its results without any timings, and its standard error."""
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = PROGRAMS[name].main([name, *shlex.split(f"{START.get(name, '')} {line}")])
    printed = out.getvalue()
    if name == "evaluate" and printed.startswith("["):
        rows = json.loads(printed)
        printed = [{key: row[key] for key in row if "seconds" not in key} for row in rows]
    elif name in ("study", "classify"):  # Their summaries repeat some flags.
        printed = printed.startswith("[")
    files = {str(path): content_of(path) for path in Path("out").rglob("*") if path.is_file()}
    return status, (printed, files), err.getvalue()


@pytest.mark.parametrize(("name", "option"), FLAGS, ids=lambda each: getattr(each, "name", each))
def test_every_flag_has_a_case(name, option):
    cases = (*CHANGES, *REACHES, *ALWAYS_REFUSED)
    covered = {flag.split()[0] for names, _, flag, *_ in cases if name in names.split()}
    assert covered & {*option.opts, *option.secondary_opts}


@pytest.mark.parametrize(("name", "line", "flag"), each(CHANGES))
def test_a_flag_changes_the_results(name, line, flag):
    status, results, err = run(name, f"{line} {flag}")
    assert status == 0, err
    assert results != run(name, line)[1]


@pytest.mark.parametrize(("name", "line", "flag", "parameter", "value"), each(REACHES))
def test_a_flag_reaches_the_library(name, line, flag, parameter, value):
    class Reached(BaseException):
        pass

    def watch(frame, *_):
        module = frame.f_globals.get("__name__", "")
        is_library = module.startswith("ptree") and ".cli" not in module
        # `thread_count` is also asked for the summary line, which proves nothing.
        does_work = is_library and frame.f_code.co_name != "thread_count"
        if (does_work or frame.f_code is describe_split.__code__) and (
            frame.f_locals.get(parameter) == value
        ):
            raise Reached

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        with pytest.raises(Reached):
            run(name, f"{line} {flag}")
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize(("name", "line", "flag"), each(REFUSED))
def test_a_flag_that_could_do_nothing_is_refused(name, line, flag):
    assert run(name, line)[0] == 0
    status, (_, files), err = run(name, f"{line} {flag}")
    assert (status > 0, files) == (True, {})
    words = flag.removeprefix("--").removeprefix("no-").split()
    assert any(word in err.splitlines()[-1] for word in words), err


@pytest.mark.parametrize(("name", "line", "flag"), each(ALWAYS_REFUSED))
def test_the_study_refuses_an_event_log(name, line, flag):
    status, _, err = run(name, f"{line} {flag}")
    assert status > 0
    assert "needs ratings" in err or "--baskets" in err
