"""The tree algebra against bitarray."""

import copy
import operator
import pickle
from functools import reduce

import numpy as np
import pytest
from bitarray import bitarray
from hypothesis import given
from hypothesis import strategies as st

from ptree import PTree, count_all

pytestmark = pytest.mark.native

LEAF, NODE = 512, 32_768
EDGES = (8, 64, LEAF, 2 * LEAF, NODE - LEAF, NODE, NODE + LEAF, 2 * NODE, 3 * NODE)
SIZES = [0, 1, *(edge + step for edge in EDGES for step in (-1, 0, 1))]


def region(kind, size, rng):
    """Make bits that take one kind of container, or lie near the boundary between two kinds."""
    if kind == "leaves":
        leaves = rng.choice([0, 0.5, 1], size // LEAF + 1).repeat(LEAF)[:size]
        return rng.random(size) < leaves
    if kind in ("long runs", "short runs"):
        return np.cumsum(rng.random(size) < (0.0005 if kind == "long runs" else 0.02)) % 2 == 1
    if kind == "ends":
        return np.isin(np.arange(size), [0, LEAF - 1, LEAF, size - 1])
    return rng.random(size) < kind


KINDS = [0, 1, 0.0003, 0.01, 0.04, 0.045, 0.5, 0.999, "leaves", "long runs", "short runs", "ends"]


@st.composite
def vectors(draw, count):
    size = draw(st.sampled_from(SIZES))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = st.lists(st.sampled_from(KINDS), min_size=4, max_size=4)
    return [
        np.concatenate([region(kind, NODE, rng) for kind in draw(kinds)])[:size]
        for _ in range(draw(count))
    ]


def to_bits(bools):
    bits = bitarray()
    bits.pack(bools.tobytes())
    return bits


def assert_same(tree, bits):
    assert tree.to_bitarray() == bits
    assert (len(tree), tree.count()) == (len(bits), bits.count())


@given(vectors(st.just(3)))
def test_algebra(isa, bools):
    (a, b, c), (x, y, z) = map(PTree.from_bools, bools), map(to_bits, bools)
    assert_same(a & ~b | c ^ a, x & ~y | z ^ x)
    assert count_all(a, ~b, c) == (x & ~y & z).count()
    assert (a == b) == (x == y)


@pytest.mark.fuzz
@given(vectors(st.integers(1, 5)))
def test_count_all(isa, bools):
    expected = reduce(operator.and_, map(to_bits, bools)).count()
    assert count_all(*map(PTree.from_bools, bools)) == expected
    assert count_all(*map(PTree.from_bools, bools * 9)) == expected


@pytest.mark.kernels
def test_every_pair_of_containers(isa):
    rng = np.random.default_rng(0)
    bools = [region(kind, NODE + 700, rng) for kind in KINDS * 2]
    both = [(PTree.from_bools(each), to_bits(each)) for each in bools]
    for a, x in both:
        assert_same(~a, ~x)
        for b, y in both:
            assert count_all(a, b) == (x & y).count()
            for operation in operator.and_, operator.or_, operator.xor:
                assert_same(operation(a, b), operation(x, y))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.kernels
def test_exchange_at_every_boundary(isa, size):
    rng = np.random.default_rng(size)
    for kind in KINDS:
        bools = region(kind, size, rng)
        indices, bits, tree = np.flatnonzero(bools), to_bits(bools), PTree.from_bools(bools)
        assert_same(~tree, ~bits)
        assert np.array_equal(tree.to_bools(), bools)
        assert np.array_equal(tree.to_indices(), indices)
        others = [
            PTree.from_indices(indices, size),
            PTree.from_indices(rng.permutation(np.tile(indices, 2)), size),
            PTree.from_bitarray(bits),
            PTree.from_bitarray(bitarray(bits, endian="little")),
        ]
        for other in others:
            assert_same(other, bits)
            assert (other, hash(other), other.nbytes) == (tree, hash(tree), tree.nbytes)


def short_list(rng, as_runs):
    """Make one node of a few positions or runs, crowded so that two nodes share many edges."""
    span, count = rng.choice([200, 3000, NODE]), rng.choice([1, 7, 8, 9, 31, 32, 33, 64, 65, 190])
    places = rng.choice(span, count, replace=False)
    bools = np.zeros(NODE, bool)
    bools[places * (NODE // span)] = True
    bools[[0, -1]] |= rng.random(2) < 0.5
    return np.cumsum(bools) % 2 == rng.integers(2) if as_runs else bools


@pytest.mark.kernels
def test_lists_that_end_at_any_lane_and_share_edges(isa):
    rng = np.random.default_rng(0)
    bools = [short_list(rng, as_runs) for as_runs in (False, True) for _ in range(25)]
    both = [(PTree.from_bools(each), to_bits(each)) for each in bools]
    for a, x in both:
        assert_same(~a, ~x)
        for b, y in both:
            c, z = both[rng.integers(len(both))]
            assert (count_all(a, b), count_all(a, b, c)) == ((x & y).count(), (x & y & z).count())
            for operation in operator.and_, operator.or_, operator.xor:
                # Opening a stored tree checks that its runs neither touch nor are empty.
                assert_same(PTree.from_stored(*operation(a, b).to_stored()), operation(x, y))


def test_many_trees_whose_and_has_more_runs_than_any_container():
    bools = [np.arange(NODE) % 100 != 3 * gap for gap in range(12)]
    assert count_all(*map(PTree.from_bools, bools)) == np.all(bools, axis=0).sum()


def test_equal_trees_may_have_different_containers():
    rng = np.random.default_rng(0)
    bools = rng.random((2, NODE)) < 0.15
    result, listed = operator.and_(*map(PTree.from_bools, bools)), PTree.from_bools(bools.all(0))
    assert listed.nbytes < result.nbytes <= 4 * listed.nbytes
    for tree in result, pickle.loads(pickle.dumps(result)), PTree.from_stored(*result.to_stored()):
        assert (tree, hash(tree), (tree ^ listed).nbytes) == (listed, hash(listed), 0)


def test_the_arrays_of_a_result_outlive_it_and_are_read_only():
    tree = PTree.from_indices([3], 100) | PTree.from_indices([70], 100)
    nodes, payload = tree.nodes, tree.payload
    del tree
    others = [PTree.from_indices([row], 100) for row in range(100)]
    assert (len(nodes), payload[:3].tolist(), len(others)) == (1, [3, 70, 0], 100)
    assert not nodes.flags.writeable
    assert not payload.flags.writeable


def test_worked_example():
    a = "11111100 11111000 11111100 11111110 11111111 11111111 11111111 01111111"
    b = "11110000 11110000 11110000 11110000 11110000 11110000 11010000 11000000"
    a, b = (PTree.from_bitarray(bitarray(text)) for text in (a, b))
    row, column = np.divmod(np.arange(64), 8)
    quadrants = [PTree.from_bools(2 * (row // 4) + column // 4 == q) for q in range(4)]
    for tree, count, by_quadrant in [
        (a, 55, [16, 8, 15, 16]),
        (b, 29, [16, 0, 13, 0]),
        (a & b, 28, [16, 0, 12, 0]),
        (a | b, 56, [16, 8, 16, 16]),
        (~a, 9, [0, 8, 1, 0]),
    ]:
        assert tree.count() == count
        assert [count_all(tree, quadrant) for quadrant in quadrants] == by_quadrant


def test_trees_are_compressed():
    size, rng = 100 * NODE, np.random.default_rng(0)
    noise, sparse = (PTree.from_bools(rng.random(size) < share) for share in (0.5, 0.001))
    assert noise.nbytes < 1.02 * size / 8
    assert sparse.nbytes < 2.5 * sparse.count()
    assert (~sparse).nbytes < 5 * sparse.count()
    assert (noise & ~noise).nbytes == 0
    assert (noise | ~noise).nbytes == PTree.full(size).nbytes == 800
    assert PTree.from_bools(region("leaves", size, rng)).nbytes < 0.4 * size / 8


def test_rows_past_two_billion():
    size = 2**31 - NODE
    tree = PTree.from_indices([0, size - 1], size)
    assert (~tree).count() == size - 2
    assert (tree & ~PTree.from_indices([0], size)).to_indices().tolist() == [size - 1]


def test_copies():
    tree = PTree.from_bools(region("leaves", 2 * NODE, np.random.default_rng(0)))
    assert pickle.loads(pickle.dumps(tree)) == copy.deepcopy(tree) == tree


def test_strided_read_only_and_byte_swapped_input():
    indices = np.array([9, 0, 3, 0, 1], ">i4")[::2]
    indices.flags.writeable = False
    assert PTree.from_indices(indices, 10).to_indices().tolist() == [1, 3, 9]
    assert PTree.from_bools(np.array([1, 1, 0, 1, 1], ">i2")[::2]).to_indices().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: PTree.full(3) & PTree.full(4), ValueError, "unequal size: 3 and 4"),
        (lambda: count_all(PTree.full(3), PTree.full(4)), ValueError, "unequal size: 3 and 4"),
        (lambda: count_all(), ValueError, "at least one"),
        (lambda: count_all([PTree.full(3)]), TypeError, "not list"),
        (lambda: count_all(PTree.full(3), None), TypeError, "not NoneType"),
        (lambda: PTree.full(3) | 1, TypeError, "unsupported operand"),
        (lambda: bool(PTree.full(3)), TypeError, "no truth value"),
        (lambda: PTree([True]), TypeError, "from_bools"),
        (lambda: PTree.from_bools([0, 2]), ValueError, "from_indices"),
        (lambda: PTree.from_bools([0.5]), TypeError, "float64"),
        (lambda: PTree.from_bools([[True]]), ValueError, "one-dimensional"),
        (lambda: PTree.from_indices([3], 3), ValueError, "index 3 is outside"),
        (lambda: PTree.from_indices([-1], 3), ValueError, "index -1 is outside"),
        (lambda: PTree.from_indices([True], 3), TypeError, "integers"),
        (lambda: PTree.from_indices([], 2**40), ValueError, "at most"),
        (lambda: PTree.from_bitarray("0101"), TypeError, "bitarray"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
