"""Distinct values and their codes, against Python's sets and sorting."""

import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ptree_cf as cf
from ptree._util.factorize import factorize_integers, factorize_strings
from ptree.mining import purchases
from ptree.parallel import threads

pytestmark = pytest.mark.native


@pytest.fixture(scope="module")
def texts():
    """Strings of every short length, many of which share a long start or are another's start."""
    rng = np.random.default_rng(0)
    letters = ["a", "b", "\0", "é", "\uffff", "😀"]
    stems = ["", "user-", "seven77", "a shared start that is long"]
    pool = [
        stems[rng.integers(4)] + "".join(letters[at] for at in rng.integers(6, size=size))
        for size in rng.integers(12, size=3000)
    ] + ["a" * size for size in range(300)]
    return [pool[at] for at in rng.integers(len(pool), size=9000)]


@pytest.mark.parametrize(
    "make",
    [
        lambda texts: pl.concat([pl.Series(texts[:5]), pl.Series(texts[5:])], rechunk=False),
        lambda texts: pl.Series(["cut", "off", "here", *texts])[3:],
        lambda texts: pa.chunked_array([texts[:700], [], texts[700:]], pa.string()),
        lambda texts: pa.chunked_array([["cut", *texts]], pa.large_string())[1:],
    ],
    ids=["chunks of views", "sliced views", "offsets", "sliced large offsets"],
)
def test_strings(texts, make):
    with_nulls = [None if at % 11 == 7 else text for at, text in enumerate(texts)]
    values, codes = factorize_strings(make(with_nulls))
    assert values.tolist() == sorted(set(with_nulls) - {None})
    assert [None if code == -1 else values[code] for code in codes] == with_nulls


def test_other_types_are_refused():
    with pytest.raises(TypeError, match="expected strings"):
        factorize_strings(pl.Series([1, 2]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64])
@pytest.mark.parametrize("span", [1, 100, 2000, None])
def test_integers(dtype, span):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    high = high if span is None else min(high, low + span)
    rng = np.random.default_rng(0)
    pool = np.append(rng.integers(low, high, 1500, dtype), np.array([low, high], dtype))
    integers = np.append(rng.choice(pool, 8000), pool)[::-1]
    values, codes = factorize_integers(integers)
    assert values.dtype == np.int64
    assert values.tolist() == sorted(set(integers.tolist()))
    assert values[codes].tolist() == integers.tolist()


@pytest.mark.parametrize(
    "dtype", [object, "str", "string[pyarrow]", "category", pd.ArrowDtype(pa.string())], ids=str
)
def test_ids_of_pandas(texts, dtype):
    texts = [text.replace("\0", "0") for text in texts[:500]]  # pandas' hash stops at a NUL
    log = cf.Ratings(pd.Series(texts, dtype=dtype), range(500))
    assert log.to_frame()["user"].to_list() == texts
    with pytest.raises(ValueError, match="row 1 is missing"):
        cf.Ratings(pd.Series(["a", None], dtype=dtype), [1, 2])


def test_mining_numbers_many_items_off_the_thread_that_sees_ctrl_c(monkeypatch):
    used = []

    def factorize(texts):
        used.append(threading.current_thread())
        return factorize_strings(texts)

    monkeypatch.setattr(threads, "_MIN_INTERRUPTIBLE_SIZE", 3)
    monkeypatch.setattr(purchases, "factorize_strings", factorize)
    found = purchases.from_numbered(np.array([1, 0, 1]), pl.Series(["b", "a", "a"]), 2, "")
    assert found.codes.tolist() == [0, 1, 0]
    assert len(used) == 1
    assert used[0] is not threading.main_thread()
