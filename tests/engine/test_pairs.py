"""ColumnSet and PairSums, against root counts of plain ANDs and against dense NumPy arrays."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from ptree import ColumnSet, PairSums, Sums
from ptree.pairwise import scheduler
from ptree.reducer import SumTable
from ptree.sparse import sums as sparse_sums

pytestmark = pytest.mark.native

METHODS = "adders", "packed", "multiply", "scatter", "wide"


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


def every_container(levels):
    """Columns whose nodes are empty, full, arrays, runs, and bitsets with every kind of leaf."""
    rng, size = np.random.default_rng(0), 3 * 2**15 + 777
    row = np.arange(size)
    by_leaf = rng.choice([0, 0.5, 1], size // 512 + 1)[row // 512]
    by_node = np.array([0.3, 0, 1, 0.01])[row // 2**15]
    shares = [0, 1, 0.0005, 0.03, 0.5, 0.999, by_leaf, by_node, row % 5000 < 3000, row >= 2**16]
    present = np.column_stack([rng.random(size) < share for share in shares])
    values = rng.choice(levels, present.shape)
    return column_set(values, present), values, present


def products(values, present):
    """The six sums by matrix products, in Python integers where float64 could round."""
    kind = float if len(values) * float(np.abs(values).max()) ** 2 < 2**53 else object
    p, v = present.astype(int).astype(kind), np.where(present, values, 0).astype(kind)
    x, xx = v.T @ p, (v * v).T @ p
    return Sums(p.T @ p, x, x.T, xx, xx.T, v.T @ v)


def assert_equal_sums(found, expected):
    for name, ours, theirs in zip(Sums._fields, found, expected, strict=True):
        assert np.array_equal(ours, theirs), name


@pytest.mark.kernels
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


@pytest.mark.kernels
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
def test_centred_tiles_equal_single_pairs(isa, method):
    columns, _, _ = generate(40_000, 6, [1, 2, 3, 4, 5])
    rng = np.random.default_rng(1)
    offsets = {"row_offsets": rng.integers(256, 1280, 40_000), "column_offsets": np.arange(6) - 3}
    sums = PairSums(columns, scale=256, **offsets)
    table = sums.table(method=method)
    for i, j in np.ndindex(6, 6):
        assert sums.of(i, j) == tuple(each[i, j] for each in table)


@pytest.mark.parametrize("levels", [[1, 2, 3, 4, 5], [7], [-(2**39), 1, 2**39]])
@pytest.mark.parametrize("centred", [False, True])
def test_single_pairs_in_every_container(levels, centred):
    columns, values, present = every_container(levels)
    rng, options = np.random.default_rng(1), {}
    if centred:
        by_row, by_column = rng.integers(-99, 99, len(values)), rng.integers(-9, 9, len(columns))
        options = {"scale": 3, "row_offsets": by_row, "column_offsets": by_column}
        values = 3 * values - by_row[:, None] - by_column
    sums = PairSums(columns, **options)
    for i, j in zip(*np.triu_indices(len(columns)), strict=True):
        shared = values[present[:, i] & present[:, j]]
        x, y = shared[:, i].astype(object), shared[:, j].astype(object)
        assert sums.of(i, j) == (len(x), x.sum(), y.sum(), x @ x, y @ y, x @ y), (i, j)
    assert sums.of(-1, -2) == sums.of(len(columns) - 1, len(columns) - 2)
    with pytest.raises(IndexError):
        sums.of(0, len(columns))


@pytest.fixture(scope="module")
def many_columns():
    """Values, presence, and the lower triangles of their sums in order of popularity."""
    columns, values, present = generate(400, 2300, [1, 2, 3, 4, 5])
    sums = products(values[:, columns.by_popularity], present[:, columns.by_popularity])
    return values, present, Sums(*(np.tril(each.astype(np.int16, order="C")) for each in sums))


@pytest.mark.slow_under_sanitizers
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_sums", [1, 4, 6])
def test_each_pair_once_and_fewer_sums(isa, method, n_sums, many_columns):
    values, present, expected = many_columns
    if n_sums == 1 and method in ("packed", "multiply", "wide"):
        method = None
    table = SumTable(2300, 2300, n_sums, is_wide=False)
    table.map_columns(*[np.arange(2300, dtype=np.int32)] * 2)
    PairSums(column_set(values, present)).reduce(table, method=method, threads=3)
    found = Sums(*table.sums())
    for name in ["n", "xx", "yy", "xy", "x", "y"][:n_sums]:
        assert np.array_equal(getattr(found, name), getattr(expected, name)), name


@pytest.mark.kernels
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


@pytest.mark.parametrize("method", ["packed", "multiply"])
@pytest.mark.parametrize("scale", [100, 1000, 8000, 16_000])
def test_large_values_beside_small_ones(isa, method, scale):
    """Only one of a pair's sums of squares nears 2^31, in either role and after a calm start."""
    values = np.zeros((150_000, 3), int)
    values[999:, 1] = 1
    present = np.ones(values.shape, bool)
    by_row = np.arange(len(values)) % 3
    sums = PairSums(column_set(values, present), scale=scale, row_offsets=by_row)
    expected = products(scale * values - by_row[:, None], present)
    assert_equal_sums(sums.table(method=method), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("levels", [range(15), range(-20, 30, 5)])
def test_packed_codes_in_every_place(isa, levels):
    columns, values, present = generate(90, 700, levels)
    rng = np.random.default_rng(1)
    by_row, by_column = rng.integers(-500, 500, 90), rng.integers(-900, 900, 700)
    sums = PairSums(columns, scale=33, row_offsets=by_row, column_offsets=by_column)
    centred = 33 * values - by_row[:, None] - by_column
    assert_equal_sums(sums.table(method="packed"), products(centred, present))
    with pytest.raises(ValueError, match="must be one of multiply"):
        PairSums(generate(90, 9, range(16))[0]).table(method="packed")


@pytest.mark.parametrize("method", ["adders", "packed", "multiply"])
def test_scanning_in_windows_and_bands(isa, method, monkeypatch):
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


@pytest.mark.kernels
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


@pytest.mark.parametrize("levels", [[0.5, 1, 4.5], [7], [-(2**39), 1, 2**39]])
@pytest.mark.parametrize("count", [0, 2000, 400_000])  # unsorted, then sorted in several chunks
def test_lookups_in_every_container(isa, levels, count):
    columns, values, present = every_container(levels)
    rng = np.random.default_rng(1)
    rows, asked = rng.integers(0, len(values), count), rng.integers(0, len(columns), count)
    positions = np.where(present.T, present.T.cumsum().reshape(present.T.shape) - 1, -1).T
    assert np.array_equal(columns.positions(rows, asked), positions[rows, asked])
    expected = np.where(present, values, np.nan)[rows, asked]
    assert np.array_equal(columns.values_at(rows, asked), expected, equal_nan=True)


@pytest.mark.parametrize("repeats", [1, 1000])
def test_lookups_out_of_range_find_nothing(repeats):
    columns = ColumnSet([0, 2, 4], [0, 1, 0, 1], [1, 2, 3, 4], 2)
    rows, asked = np.tile([[-1, 2, 0, 0, 2**32, 1, 0], [1, 0, -1, 2, 0, 1, 1]], repeats)
    assert columns.positions(rows, asked).tolist() == [-1, -1, -1, -1, -1, 3, 2] * repeats


@pytest.mark.parametrize("levels", [[1, 2, 5], [7], [0, 1, 2**36]])
def test_counts_and_plain_sums_by_row_and_column(isa, levels):
    columns, values, present = every_container(levels)
    assert np.array_equal(columns.column_sums(), (values * present).sum(axis=0))
    for _ in range(2):  # the first pass also finds the counts
        assert np.array_equal(columns.row_sums(), (values * present).sum(axis=1))
        assert np.array_equal(columns.row_counts(), present.sum(axis=1))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_balancer_has_the_bits_of_two_separate_sums(threads, monkeypatch):
    monkeypatch.setattr(sparse_sums, "TASK_ENTRIES", 1000)
    columns, _, present = every_container([1, 2])
    rng = np.random.default_rng(1)
    by_row, targets = rng.normal(size=columns.size), rng.normal(0, 1000, len(columns))
    divisors = columns.counts + 3
    balancer = sparse_sums.Balancer(columns.forest, columns.counts, targets, divisors, threads)
    expected = (targets - columns.column_sums(by_row)) / divisors

    weights, row_sums = balancer.run(by_row, like=expected)
    assert np.allclose(weights, (targets - by_row @ present) / divisors)
    assert np.allclose(row_sums, present @ weights)
    assert np.array_equal(weights, expected)
    assert np.array_equal(row_sums, columns.row_sums(expected))
    for wrong_guess in 2 * expected, expected / 2, 0 * expected:
        weights, row_sums = balancer.run(by_row, like=wrong_guess)
        assert np.array_equal(weights, expected)
        assert row_sums is None


def test_a_pickle_leaves_the_indexes_behind():
    columns, values, present = generate(300, 30, [1, 2, 3])
    size = len(pickle.dumps(columns))
    columns.by_row(), columns.transposed()
    assert len(pickle.dumps(columns)) == size
    copied = pickle.loads(pickle.dumps(columns))
    assert_equal_sums(PairSums(copied).table(), products(values, present))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ColumnSet([0, 2], [1, 0], [1, 1], 2), "rows must rise"),
        (lambda: ColumnSet([0, 2], [0, 2], [1, 1], 2), "from 0 to 1"),
        (lambda: ColumnSet([0, 3], [0, 1], [1, 1], 2), "starts must rise"),
        (lambda: ColumnSet([0, 2], [0, 1], [1], 2), "2 rows but 1 values"),
        (lambda: ColumnSet([0, 1], [0], [np.nan], 2), "NaN"),
        (lambda: ColumnSet([0, 1], [0], [2**41], 2), "must lie within"),
        (lambda: ColumnSet([0, 1], [0], [1], 2).positions(np.arange(2), np.arange(1)), "2 rows"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2), row_offsets=[1]), "expected 2"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2), scale=2**50), "smaller than"),
        (lambda: PairSums(ColumnSet([0, 1], [0], [1], 2)).table(method="x"), "must be one of"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
