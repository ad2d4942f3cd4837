"""AND, OR, XOR and root counts of trees, one node at a time.

Each pair of container kinds takes its own path, and a pure node is settled without reading bits.
"""

from libc.stdint cimport uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from ptree.native._dispatch cimport (
    AND, MAX_MERGED, NODE_ROWS, NODE_WORDS, SLACK, XOR, Leaves, kernels, prefetch,
)
from ptree.tree._containers cimport (
    ARRAY, BITSET, FULL, MAX_ARRAY, RUN, Container, clear_gaps, container_at, expand, leaves_of,
    ones_between, plain_leaves,
)

cdef enum:
    FEW_EDGES = 24  # two run containers with no more than this are quicker to walk than to merge
    SPARSE_ONES = 1024  # two run containers with no more ones than this seldom overlap
    MAX_LISTED = 1400  # a longer list of positions or edges is likely to be stored as a bitset
    MAX_COMPLEMENTED = 1000  # with more edges than this, a complement is quicker as a bitset

# Listing a bitset's rows takes several times as long as the operation that made it. So a result
# that was computed as a bitset stays one, unless it is this many times larger than it need be.
cdef double RESULT_ALLOWANCE = 4


cdef inline int keep_present(
    const uint16_t* positions, int count, const Container* container, uint16_t* out
) noexcept nogil:
    """Write the `positions` that are in `container`, which is not FULL, and return how many.

    If the container is an array, `out` may be NULL.
    """
    cdef Leaves leaves
    cdef int i, edge = 0, kept = 0
    if container.kind == ARRAY and container.count < count:
        return kernels().intersect_arrays(container.data, container.count, positions, count, out)
    if container.kind == ARRAY:
        return kernels().intersect_arrays(positions, count, container.data, container.count, out)
    if container.kind == BITSET:
        leaves = leaves_of(container)
        return kernels().intersect_array_bitset(positions, count, &leaves, out)
    for i in range(count):
        while edge < container.data[0] and container.data[1 + edge] <= positions[i]:
            edge += 1
        out[kept] = positions[i]
        kept += edge & 1  # a position is inside a run after an odd number of edges
    return kept


cdef inline int most_edges(const Container* container) noexcept nogil:
    """Return a bound on the number of edges of an array or run container."""
    return container.data[0] if container.kind == RUN else 2 * container.count


cdef inline int list_edges(const Container* container, uint16_t* out) noexcept nogil:
    """Write the edges of an array or run container, and return how many there are."""
    cdef int i, position, n_edges = 0, end = -1
    if container.kind == RUN:
        memcpy(out, container.data + 1, 2 * container.data[0])
        return container.data[0]
    for i in range(container.count):
        position = container.data[i]
        if position != end:
            out[n_edges] = position
            n_edges += 2
        end = position + 1
        out[n_edges - 1] = end
    return n_edges


cdef int put_complement(int key, const Container* container, Writer out) except -1 nogil:
    """Add the complement of a container. It has the same edges, apart from the node's two ends."""
    cdef uint16_t edges[MAX_COMPLEMENTED + 2 + SLACK]
    cdef int stop = 1 + list_edges(container, &edges[1])
    edges[0], edges[stop] = 0, NODE_ROWS
    cdef int first = 2 if edges[1] == 0 else 0
    stop += -1 if edges[stop - 1] == NODE_ROWS else 1
    return out.put_edges(key, &edges[first], stop - first)


cdef int put_as_bitsets(
    int operation, int key, const Container* a, const Container* b, Writer out
) except -1 nogil:
    cdef uint64_t scratch[2][NODE_WORDS]
    cdef Leaves x = expand(a, scratch[0]), y = expand(b, scratch[1])
    return out.put_combined(key, operation, &x, &y, RESULT_ALLOWANCE)


cdef inline int combine_containers(
    int operation, int key, Container a, Container b, Writer out
) except -1 nogil:
    cdef uint16_t result[MAX_MERGED + SLACK]
    cdef uint16_t edges[MAX_LISTED + SLACK]
    cdef int count
    if b.kind < a.kind:  # order the pair by kind, which halves the cases: FULL first, then ARRAY
        a, b = b, a
    if a.kind == FULL:
        if operation != XOR:
            return out.put_container(key, &b if operation == AND else &a)
        if b.kind == FULL:
            return 0
        if b.kind != BITSET and most_edges(&b) <= MAX_COMPLEMENTED:
            return put_complement(key, &b, out)
    elif a.kind == ARRAY and operation == AND:
        return out.put_positions(key, result, keep_present(a.data, a.count, &b, result))
    elif b.kind == ARRAY and a.count + b.count <= MAX_LISTED:
        count = kernels().merge_arrays(operation, a.data, a.count, b.data, b.count, result)
        return out.put_positions(key, result, count)
    elif b.kind == RUN and max(most_edges(&a), most_edges(&b)) <= MAX_LISTED:
        if a.kind == RUN:
            count, a.data = a.data[0], a.data + 1
        else:
            count, a.data = list_edges(&a, edges), edges
        count = kernels().combine_runs(operation, a.data, count, b.data + 1, b.data[0], result)
        return out.put_edges(key, result, count)
    return put_as_bitsets(operation, key, &a, &b, out)


cdef int combine(int operation, Tree a, Tree b, Writer out) except -1 nogil:
    cdef Tree* alone
    cdef Container container
    while a.node < a.end or b.node < b.end:
        if a.node < a.end and b.node < b.end and a.node.key == b.node.key:
            combine_containers(operation, a.node.key, container_at(&a), container_at(&b), out)
            a.node += 1
            b.node += 1
            continue
        alone = &a if b.node == b.end or (a.node < a.end and a.node.key < b.node.key) else &b
        if operation != AND:
            container = container_at(alone)
            out.put_container(alone.node.key, &container)
        alone.node += 1
    return 0


cdef inline int count_two_runs(
    const uint16_t* a, int a_count, const uint16_t* b, int b_count, int ones
) noexcept nogil:
    """Count the ones in the AND of two non-empty lists of edges, which have `ones` in all."""
    if a_count + b_count > FEW_EDGES:
        return (ones - kernels().count_xor_runs(a, a_count, b, b_count)) // 2
    cdef const uint16_t* a_end = a + a_count
    cdef const uint16_t* b_end = b + b_count
    cdef int total = 0
    while True:  # the run that ends first is done with
        if a[1] < b[1]:
            total += max(a[1] - max(a[0], b[0]), 0)
            a += 2
            if a == a_end:
                return total
        else:
            total += max(b[1] - max(a[0], b[0]), 0)
            b += 2
            if b == b_end:
                return total


cdef int count_runs(const Container* containers, int64_t count, Leaves* operands) noexcept nogil:
    """Count the ones in the AND of two or more run containers, by building all but the last AND."""
    cdef uint16_t shared[2][MAX_MERGED + SLACK]
    cdef const uint16_t* edges = containers[0].data + 1
    cdef const uint16_t* other
    cdef int ones, n_edges = containers[0].data[0]
    cdef int64_t i
    for i in range(1, count):
        other = containers[i].data
        if n_edges + other[0] > MAX_MERGED:
            return count_leaves(containers, count, operands)
        if i == count - 1:
            ones = ones_between(edges, n_edges) + containers[i].count
            return count_two_runs(edges, n_edges, other + 1, other[0], ones)
        n_edges = kernels().combine_runs(AND, edges, n_edges, other + 1, other[0], shared[i % 2])
        edges = shared[i % 2]
        if n_edges == 0:
            break
    return 0


cdef int count_leaves(const Container* containers, int64_t count, Leaves* operands) noexcept nogil:
    """Count the ones in the AND of bitset and run containers. The runs become one more bitset."""
    cdef uint64_t in_runs[NODE_WORDS]
    cdef int64_t i, n_pending = 0
    cdef bint has_runs = False
    for i in range(count):
        if containers[i].kind == BITSET:
            operands[n_pending] = leaves_of(&containers[i])
            n_pending += 1
            continue
        if not has_runs:
            memset(in_runs, 0xff, sizeof(in_runs))
            operands[n_pending] = plain_leaves(in_runs)
            n_pending += 1
            has_runs = True
        clear_gaps(containers[i].data + 1, containers[i].data[0], in_runs)
    return kernels().count_leaves(operands, n_pending)


cdef inline int count_containers(
    Container* containers, int64_t count, Leaves* operands
) noexcept nogil:
    """Count the ones in the AND of any number of run and bitset containers."""
    cdef int64_t i
    if count < 2:
        return containers[0].count if count else NODE_ROWS
    for i in range(count):
        if containers[i].kind == BITSET:
            return count_leaves(containers, count, operands)
    return count_runs(containers, count, operands)


cdef inline bint are_disjoint_runs(const Container* a, const Container* b) noexcept nogil:
    """Return whether two containers are sparse runs that share no row. Others are not tested."""
    return a.kind == RUN and b.kind == RUN and a.count + b.count <= SPARSE_ONES and not (
        count_two_runs(a.data + 1, a.data[0], b.data + 1, b.data[0], a.count + b.count)
    )


cdef int64_t sweep(
    Tree* trees, int64_t count, Container* containers, Leaves* operands
) noexcept nogil:
    """Count the ones in the AND of `trees`, visiting only the keys that every tree has.

    Once one tree has an array container at a key, the other trees only filter its positions, and
    the key is abandoned as soon as no position is left, or if the first two have disjoint runs.
    """
    cdef uint16_t kept[2][MAX_ARRAY + SLACK]
    cdef const uint16_t* positions
    cdef int64_t i, n_pending, total = 0
    cdef int key = 0, n_positions = 0, spare = 0
    cdef Tree* tree
    cdef Container container
    while True:
        n_pending, positions = 0, NULL
        for i in range(count):
            tree = &trees[i]
            while tree.node < tree.end and tree.node.key < key:
                tree.node += 1
            if tree.node == tree.end:
                return total
            if tree.node.key > key:
                key = tree.node.key
                if i > 0:
                    break
            container = container_at(tree)
            if container.kind == ARRAY and positions == NULL:
                positions, n_positions = container.data, container.count
            elif container.kind != FULL:
                containers[n_pending] = container
                n_pending += 1
            while positions and n_pending and n_positions:
                n_pending -= 1
                spare = 1 - spare
                n_positions = keep_present(
                    positions, n_positions, &containers[n_pending], kept[spare]
                )
                positions = kept[spare]
            if (positions and n_positions == 0) or (
                i == 1 and n_pending == 2 and are_disjoint_runs(&containers[0], &containers[1])
            ):
                key += 1
                break
        else:
            total += n_positions if positions else count_containers(containers, n_pending, operands)
            key += 1


cdef inline void prefetch_next(Tree tree) noexcept nogil:
    """Fetch the masks of the next bitset, without which none of its leaves can be read."""
    tree.node += 1
    if tree.node < tree.end:
        prefetch(container_at(&tree).data)


cdef inline int count_two(Tree a, Tree b) noexcept nogil:
    """Count the ones in the AND of the nodes at two cursors, which have the same key."""
    cdef Container containers[2]
    cdef Leaves operands[2]
    cdef Tree here[2]
    cdef Container x = container_at(&a), y = container_at(&b)
    if x.kind == ARRAY and y.kind == ARRAY:
        return keep_present(x.data, x.count, &y, NULL)
    if x.kind == BITSET and y.kind == BITSET:
        operands[0], operands[1] = leaves_of(&x), leaves_of(&y)
        prefetch_next(a)
        prefetch_next(b)
        return kernels().count_leaves(operands, 2)
    here[0], here[1] = Tree(a.node, a.node + 1, a.payload), Tree(b.node, b.node + 1, b.payload)
    return sweep(here, 2, containers, operands)


cdef int64_t sweep_two(Tree a, Tree b) noexcept nogil:
    """`sweep` with fewer branches, because two sparse trees take only nanoseconds for each node."""
    cdef Container x, y
    cdef int64_t total = 0
    while a.node < a.end and b.node < b.end:
        if a.node.key < b.node.key:
            a.node += 1
            continue
        if a.node.key == b.node.key:
            x, y = container_at(&a), container_at(&b)
            if x.kind == RUN and y.kind == RUN:
                total += count_two_runs(
                    x.data + 1, x.data[0], y.data + 1, y.data[0], x.count + y.count
                )
            else:
                total += count_two(a, b)
            a.node += 1
        b.node += 1
    return total


cdef int64_t count_shared(Tree* trees, int64_t count) except -1 nogil:
    """Return the root count of the AND of `trees`. This may advance the cursors."""
    cdef Container containers[FEW_TREES]
    cdef Leaves operands[FEW_TREES]
    if count == 2:
        return sweep_two(trees[0], trees[1])
    if count <= FEW_TREES:
        return sweep(trees, count, containers, operands)
    cdef Container* allocated = <Container*>malloc(count * (sizeof(Container) + sizeof(Leaves)))
    if allocated == NULL:
        with gil:
            raise MemoryError()
    cdef int64_t total = sweep(trees, count, allocated, <Leaves*>(allocated + count))
    free(allocated)
    return total
