"""AND, OR, XOR and root counts of trees, one node at a time.

Each pair of container kinds takes its own path, and a pure node is settled without reading bits.
"""

from libc.stdint cimport uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from ptree.native._dispatch cimport AND, NODE_ROWS, NODE_WORDS, OR, SLACK, XOR, Leaves, kernels
from ptree.tree._containers cimport (
    ARRAY, BITSET, FULL, MAX_ARRAY, RUN, Container, clear_gaps, container_at, expand, leaves_of,
    plain_leaves,
)


cdef inline int keep_present(
    const uint16_t* positions, int count, const Container* container, uint16_t* out
) noexcept nogil:
    """Write the `positions` that are in `container`, which is not FULL, and return how many."""
    cdef Leaves leaves
    cdef int i, edge = 0, kept = 0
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


cdef int merge_arrays(
    const Container* a, const Container* b, bint keep_shared, uint16_t* out
) noexcept nogil:
    """Write the OR of two array containers if `keep_shared`, or else their XOR."""
    cdef int i = 0, j = 0, count = 0, x, y
    while i < a.count or j < b.count:
        x = a.data[i] if i < a.count else NODE_ROWS
        y = b.data[j] if j < b.count else NODE_ROWS
        out[count] = min(x, y)
        count += keep_shared | (x != y)
        i += x <= y
        j += y <= x
    return count


cdef int combine_containers(
    int operation, int key, Container a, Container b, Writer out
) except -1 nogil:
    cdef uint64_t scratch[2][NODE_WORDS]
    cdef Leaves x, y
    if b.kind < a.kind:  # order the pair by kind, which halves the cases: FULL first, then ARRAY
        a, b = b, a
    if a.kind == FULL and operation != XOR:
        return out.put_container(key, &b if operation == AND else &a)
    if b.kind == FULL:  # the XOR of two full nodes is empty
        return 0
    if a.kind == ARRAY and operation == AND:
        return out.put_positions(key, keep_present(a.data, a.count, &b, out.positions))
    if a.kind == ARRAY and b.kind == ARRAY:
        return out.put_positions(key, merge_arrays(&a, &b, operation == OR, out.positions))
    x, y = expand(&a, scratch[0]), expand(&b, scratch[1])
    kernels().combine(operation, &x, &y, out.words)
    return out.put_words(key)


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


cdef inline int count_two_runs(const uint16_t* a, const uint16_t* b) noexcept nogil:
    """Count the ones in the AND of two run containers."""
    cdef const uint16_t* a_end = a + a[0]
    cdef const uint16_t* b_end = b + b[0]
    cdef int total = 0
    a, b = a + 1, b + 1
    while a < a_end and b < b_end:
        total += max(<int>min(a[1], b[1]) - <int>max(a[0], b[0]), 0)
        if a[1] < b[1]:
            a += 2
        else:
            b += 2
    return total


cdef int count_runs(Container* containers, int64_t count) noexcept nogil:
    """Count the ones in the AND of run containers. Each one's `count` is reused as its cursor."""
    cdef int start = 0, end, total = 0
    cdef int64_t i
    cdef Container* container
    for i in range(count):
        containers[i].count = 2
    while True:
        end = NODE_ROWS
        for i in range(count):
            container = &containers[i]
            while container.data[container.count] <= start:
                if container.count == container.data[0]:
                    return total
                container.count += 2
            start = max(start, container.data[container.count - 1])
            end = min(end, container.data[container.count])
        total += max(end - start, 0)
        start = max(start, end)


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
        clear_gaps(&containers[i], in_runs)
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
    return count_runs(containers, count)


cdef int64_t sweep(
    Tree* trees, int64_t count, Container* containers, Leaves* operands
) noexcept nogil:
    """Count the ones in the AND of `trees`, visiting only the keys that every tree has.

    Once one tree has an array container at a key, the other trees only filter its positions, and
    the key is abandoned as soon as no position is left.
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
            if positions and n_positions == 0:
                key += 1
                break
        else:
            total += n_positions if positions else count_containers(containers, n_pending, operands)
            key += 1


cdef int64_t sweep_two(Tree a, Tree b, Container* containers, Leaves* operands) noexcept nogil:
    """`sweep` with fewer branches, because two sparse trees take only nanoseconds for each node."""
    cdef uint16_t kept[MAX_ARRAY + SLACK]
    cdef Tree here[2]
    cdef Container x, y
    cdef int64_t total = 0
    while a.node < a.end and b.node < b.end:
        if a.node.key < b.node.key:
            a.node += 1
            continue
        if a.node.key == b.node.key:
            x, y = container_at(&a), container_at(&b)
            if x.kind == RUN and y.kind == RUN:
                total += count_two_runs(x.data, y.data)
            elif x.kind == ARRAY and y.kind != FULL:
                total += keep_present(x.data, x.count, &y, kept)
            else:
                here[0] = Tree(a.node, a.node + 1, a.payload)
                here[1] = Tree(b.node, b.node + 1, b.payload)
                total += sweep(here, 2, containers, operands)
            a.node += 1
        b.node += 1
    return total


cdef int64_t count_shared(Tree* trees, int64_t count) except -1 nogil:
    """Return the root count of the AND of `trees`. This may advance the cursors."""
    cdef Container containers[FEW_TREES]
    cdef Leaves operands[FEW_TREES]
    if count == 2:
        return sweep_two(trees[0], trees[1], containers, operands)
    if count <= FEW_TREES:
        return sweep(trees, count, containers, operands)
    cdef Container* allocated = <Container*>malloc(count * (sizeof(Container) + sizeof(Leaves)))
    if allocated == NULL:
        with gil:
            raise MemoryError()
    cdef int64_t total = sweep(trees, count, allocated, <Leaves*>(allocated + count))
    free(allocated)
    return total
