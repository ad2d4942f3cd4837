"""AND, OR, XOR and root counts, node by node. Nothing descends under a pure node."""

from libc.stdint cimport uint16_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from ptree.native._dispatch cimport AND, NODE_ROWS, NODE_WORDS, OR, SLACK, XOR, Leaves, kernels
from ptree.tree._containers cimport (
    FULL, LEAVES, LIST, MAX_LIST, RUNS, Part, clear_gaps, expand, leaves_of, part_at, plain_leaves,
)


cdef inline int keep_present(
    const uint16_t* positions, int count, const Part* part, uint16_t* out
) noexcept nogil:
    """Write those of `positions` that are in `part`, which is not FULL. Return their number."""
    cdef Leaves leaves
    cdef int i, edge = 0, kept = 0
    if part.kind == LIST:
        return kernels().keep_listed(positions, count, part.data, part.count, out)
    if part.kind == LEAVES:
        leaves = leaves_of(part)
        return kernels().keep_set(positions, count, &leaves, out)
    for i in range(count):
        while edge < part.data[0] and part.data[1 + edge] <= positions[i]:
            edge += 1
        out[kept] = positions[i]
        kept += edge & 1
    return kept


cdef int merge_lists(const Part* a, const Part* b, bint keep_shared, uint16_t* out) noexcept nogil:
    cdef int i = 0, j = 0, count = 0, x, y
    while i < a.count or j < b.count:
        x = a.data[i] if i < a.count else NODE_ROWS
        y = b.data[j] if j < b.count else NODE_ROWS
        out[count] = min(x, y)
        count += keep_shared | (x != y)
        i += x <= y
        j += y <= x
    return count


cdef int combine_parts(int operation, int key, Part a, Part b, Writer out) except -1 nogil:
    cdef uint64_t scratch[2][NODE_WORDS]
    cdef Leaves x, y
    if b.kind < a.kind:  # FULL first, then LIST
        a, b = b, a
    if a.kind == FULL and operation != XOR:
        return out.put_part(key, &b if operation == AND else &a)
    if b.kind == FULL:
        return 0
    if a.kind == LIST and operation == AND:
        return out.put_positions(key, keep_present(a.data, a.count, &b, out.positions))
    if a.kind == LIST and b.kind == LIST:
        return out.put_positions(key, merge_lists(&a, &b, operation == OR, out.positions))
    x, y = expand(&a, scratch[0]), expand(&b, scratch[1])
    kernels().combine(operation, &x, &y, out.words)
    return out.put_words(key)


cdef int combine(int operation, Tree a, Tree b, Writer out) except -1 nogil:
    cdef Tree* alone
    cdef Part part
    while a.node < a.end or b.node < b.end:
        if a.node < a.end and b.node < b.end and a.node.key == b.node.key:
            combine_parts(operation, a.node.key, part_at(&a), part_at(&b), out)
            a.node += 1
            b.node += 1
            continue
        alone = &a if b.node == b.end or (a.node < a.end and a.node.key < b.node.key) else &b
        if operation != AND:
            part = part_at(alone)
            out.put_part(alone.node.key, &part)
        alone.node += 1
    return 0


cdef inline int count_two_runs(const uint16_t* a, const uint16_t* b) noexcept nogil:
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


cdef int count_runs(Part* parts, int64_t count) noexcept nogil:
    """Sweep the runs of all parts together. Uses each part's count as a cursor."""
    cdef int start = 0, end, total = 0
    cdef int64_t i
    cdef Part* part
    for i in range(count):
        parts[i].count = 2
    while True:
        end = NODE_ROWS
        for i in range(count):
            part = &parts[i]
            while part.data[part.count] <= start:
                if part.count == part.data[0]:
                    return total
                part.count += 2
            start = max(start, part.data[part.count - 1])
            end = min(end, part.data[part.count])
        total += max(end - start, 0)
        start = max(start, end)


cdef int count_leaves(const Part* parts, int64_t count, Leaves* operands) noexcept nogil:
    cdef uint64_t in_runs[NODE_WORDS]
    cdef int64_t i, held = 0
    cdef bint has_runs = False
    for i in range(count):
        if parts[i].kind == LEAVES:
            operands[held] = leaves_of(&parts[i])
            held += 1
            continue
        if not has_runs:
            memset(in_runs, 0xff, sizeof(in_runs))
            operands[held] = plain_leaves(in_runs)
            held += 1
            has_runs = True
        clear_gaps(&parts[i], in_runs)
    return kernels().count_leaves(operands, held)


cdef inline int count_parts(Part* parts, int64_t count, Leaves* operands) noexcept nogil:
    """The ones in the AND of nodes that are RUNS or LEAVES."""
    cdef int64_t i
    if count < 2:
        return parts[0].count if count else NODE_ROWS
    for i in range(count):
        if parts[i].kind == LEAVES:
            return count_leaves(parts, count, operands)
    return count_runs(parts, count)


cdef int64_t sweep(Tree* trees, int64_t count, Part* parts, Leaves* operands) noexcept nogil:
    """Visit the keys that every tree has.

    Once a node is a list, the others only filter it, and an empty list ends the visit.
    """
    cdef uint16_t kept[2][MAX_LIST + SLACK]
    cdef const uint16_t* positions
    cdef int64_t i, held, total = 0
    cdef int key = 0, left = 0, turn = 0
    cdef Tree* tree
    cdef Part part
    while True:
        held, positions = 0, NULL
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
            part = part_at(tree)
            if part.kind == LIST and positions == NULL:
                positions, left = part.data, part.count
            elif part.kind != FULL:
                parts[held] = part
                held += 1
            while positions and held and left:
                held, turn = held - 1, 1 - turn
                left = keep_present(positions, left, &parts[held], kept[turn])
                positions = kept[turn]
            if positions and left == 0:
                key += 1
                break
        else:
            total += left if positions else count_parts(parts, held, operands)
            key += 1


cdef int64_t sweep_two(Tree a, Tree b, Part* parts, Leaves* operands) noexcept nogil:
    """Two sparse trees take a few nanoseconds a node, so they get a loop with less to decide."""
    cdef uint16_t kept[MAX_LIST + SLACK]
    cdef Tree here[2]
    cdef Part x, y
    cdef int64_t total = 0
    while a.node < a.end and b.node < b.end:
        if a.node.key < b.node.key:
            a.node += 1
            continue
        if a.node.key == b.node.key:
            x, y = part_at(&a), part_at(&b)
            if x.kind == RUNS and y.kind == RUNS:
                total += count_two_runs(x.data, y.data)
            elif x.kind == LIST and y.kind != FULL:
                total += keep_present(x.data, x.count, &y, kept)
            else:
                here[0] = Tree(a.node, a.node + 1, a.payload)
                here[1] = Tree(b.node, b.node + 1, b.payload)
                total += sweep(here, 2, parts, operands)
            a.node += 1
        b.node += 1
    return total


cdef int64_t count_shared(Tree* trees, int64_t count) except -1 nogil:
    """The root count of the AND of `trees`, which are used up."""
    cdef Part parts[FEW_TREES]
    cdef Leaves operands[FEW_TREES]
    if count == 2:
        return sweep_two(trees[0], trees[1], parts, operands)
    if count <= FEW_TREES:
        return sweep(trees, count, parts, operands)
    cdef Part* many = <Part*>malloc(count * (sizeof(Part) + sizeof(Leaves)))
    if many == NULL:
        with gil:
            raise MemoryError()
    cdef int64_t total = sweep(trees, count, many, <Leaves*>(many + count))
    free(many)
    return total
