"""All-pairs sums: every method against root counts of plain ANDs, and against matrix products."""

import numpy as np
import pytest
from scipy import sparse

from ptree import ColumnSet, PairSums, Sums
from ptree.pairwise import scheduler
from ptree.reducer import SumTable

METHODS = "adders", "multiply", "scatter", "wide"


def generate(size, count, levels, seed=0):
    """Columns from full to empty, as a ColumnSet and as dense values and presence."""
    rng = np.random.default_rng(seed)
    shares = rng.permutation([1, 0, *np.geomspace(0.9, 1 / size, count - 2)])
    present = rng.random((size, count)) < shares
    present[: size // 3, 0] = True  # a run
    values = rng.choice(levels, (size, count))
    return column_set(values, present), values, present


def column_set(values, present):
    layout = sparse.csc_array(present)
    return ColumnSet(layout.indptr, layout.indices, values.T[present.T], len(values))


def products(values, present):
    """Python integers where float64 could round."""
    kind = float if len(values) * float(np.abs(values).max()) ** 2 < 2**53 else object
    p, v = present.astype(int).astype(kind), np.where(present, values, 0).astype(kind)
    x, xx = v.T @ p, (v * v).T @ p
    return Sums(p.T @ p, x, x.T, xx, xx.T, v.T @ v)


def assert_equal_sums(found, expected):
    for name, ours, theirs in zip(Sums._fields, found, expected, strict=True):
        assert np.array_equal(ours, theirs), name


@pytest.mark.parametrize("method", [*METHODS, None])
@pytest.mark.parametrize(
    ("size", "count", "levels"),
    [
        (700, 1100, [1, 2, 3, 4, 5]),
        (70_000, 20, [1, 2, 3, 4, 5]),
        (300, 130, range(-5, 10)),
        (300, 30, [-30, -10, 10, 30]),
        (300, 30, [7]),
        (1, 3, [0, 1]),
    ],
)
def test_plain_sums(isa, method, size, count, levels):
    columns, values, present = generate(size, count, levels)
    assert_equal_sums(PairSums(columns).table(method=method), products(values, present))


@pytest.mark.parametrize("method", [*METHODS[1:], None])
@pytest.mark.parametrize(("size", "count"), [(700, 300), (70_000, 20)])
def test_centred_sums(isa, method, size, count):
    columns, values, present = generate(size, count, [1, 2, 3, 4, 5])
    rng = np.random.default_rng(1)
    by_row, by_column = rng.integers(-500, 500, size), rng.integers(256, 1280, count)
    sums = PairSums(columns, scale=256, row_offsets=by_row, column_offsets=by_column)
    centred = 256 * values - by_row[:, None] - by_column
    assert_equal_sums(sums.table(method=method), products(centred, present))


@pytest.mark.parametrize("method", METHODS)
def test_tiles_equal_root_counts(isa, method):
    columns, _, _ = generate(40_000, 8, [0.5, 1, 2.5, 4, 5])
    table = PairSums(columns).table(method=method)
    for i, j in np.ndindex(8, 8):
        n, x, y, xx, yy, xy = (sums[i, j] for sums in table)
        assert columns[i].pair_sums(columns[j]) == (n, x / 10, y / 10, xx / 100, yy / 100, xy / 100)


@pytest.mark.parametrize("method", METHODS[1:])
def test_centred_tiles_equal_root_counts(isa, method):
    columns, _, _ = generate(40_000, 6, [1, 2, 3, 4, 5])
    rng = np.random.default_rng(1)
    offsets = {"row_offsets": rng.integers(256, 1280, 40_000), "column_offsets": np.arange(6) - 3}
    sums = PairSums(columns, scale=256, **offsets)
    table = sums.table(method=method)
    for i, j in np.ndindex(6, 6):
        assert sums.of(i, j) == tuple(each[i, j] for each in table)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wanted", [1, 4, 6])
def test_each_pair_once_and_fewer_sums(isa, method, wanted):
    columns, values, present = generate(400, 2300, [1, 2, 3, 4, 5])
    if wanted == 1 and method in ("multiply", "wide"):
        method = None
    table = SumTable(2300, 2300, wanted, is_wide=False)
    table.aim(*[np.arange(2300, dtype=np.int32)] * 2)
    PairSums(columns).reduce(table, method=method, threads=3)
    found, by_rank = (
        Sums(*table.sums()),
        products(values[:, columns.by_popularity], present[:, columns.by_popularity]),
    )
    for name in ["n", "xx", "yy", "xy", "x", "y"][:wanted]:
        assert np.array_equal(getattr(found, name), np.tril(getattr(by_rank, name))), name


@pytest.mark.parametrize("largest", [181, 2896, 2897, 2**14 - 1, 2**14, 2**15, 2**31, 2**40])
def test_no_method_wraps(isa, largest):
    values = np.tile([largest, -largest, largest - 1], (40_000, 1))
    present = np.ones(values.shape, bool)
    present[::1000, 2] = False
    sums, expected = PairSums(column_set(values, present)), products(values, present)
    refused = set()
    for method in (*METHODS, None):
        try:
            assert_equal_sums(sums.table(method=method), expected)
        except ValueError:
            refused.add(method)
    assert not refused & {"wide", None}
    assert ("multiply" in refused) == (largest >= 2**14)


@pytest.mark.parametrize("method", ["adders", "multiply"])
def test_walking_in_windows_and_bands(isa, method, monkeypatch):
    monkeypatch.setattr(scheduler, "_WINDOW_BYTES", 1)
    monkeypatch.setattr(scheduler, "_BAND_BYTES", 100_000)
    monkeypatch.setattr(scheduler, "_SHORTEST_TASK", 1)
    columns, values, present = generate(70_000, 140, [1, 2, 3, 4, 5])
    assert_equal_sums(PairSums(columns).table(method=method, threads=3), products(values, present))


def test_more_columns_than_one_tile_indexes():
    rng = np.random.default_rng(0)
    values, present = rng.integers(1, 6, (12, 70_000)), rng.random((12, 70_000)) < 0.2
    asked = [69_999, 3, 3, 66_000]
    table = PairSums(column_set(values, present)).table(asked)
    dense = values * present
    assert PairSums(column_set(values, present)).table([]).n.shape == (0, 70_000)
    assert np.array_equal(table.xy, dense[:, asked].T @ dense)


def test_columns_and_rows_read_back(isa):
    columns, values, present = generate(40_000, 9, [-1.25, 0, 0.001, 99_999.5])
    dense = np.where(present, values, np.nan)
    for i in range(9):
        assert np.array_equal(columns[i].to_numpy(), dense[:, i], equal_nan=True)
        assert np.array_equal(columns.present(i).to_bools(), present[:, i])
    for row in 0, 33_000, 39_999:
        assert np.array_equal(columns.row(row).to_numpy(), dense[row], equal_nan=True)
    assert np.allclose(columns.column_sums() / 1000, np.nansum(dense, axis=0))
    assert np.allclose(columns.row_sums() / 1000, np.nansum(dense, axis=1))
    assert np.allclose(columns.row_sums(np.arange(9) / 7), present @ (np.arange(9) / 7))
    assert np.allclose(columns.column_sums(values[:, 0]), values[:, 0] @ present)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ColumnSet([0, 2], [1, 0], [1, 1], 2), "rows must rise"),
        (lambda: ColumnSet([0, 2], [0, 2], [1, 1], 2), "from 0 to 1"),
        (lambda: ColumnSet([0, 3], [0, 1], [1, 1], 2), "starts must rise"),
        (lambda: ColumnSet([0, 2], [0, 1], [1], 2), "2 rows but 1 values"),
        (lambda: ColumnSet([0, 1], [0], [np.nan], 2), "NaN"),
        (lambda: ColumnSet([0, 1], [0], [2**41], 2), "must lie within"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2), row_offsets=[1]), "expected 2"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2), scale=2**50), "smaller than"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2)).table(method="x"), "must be one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
