"""Exact sums over the rows that each pair of columns shares.

For columns x and y, the sums are n, Σx, Σy, Σx², Σy² and Σxy. Co-supports, similarities and Slope
One's deviations are all functions of them. There are too many pairs to keep every sum, so the sums
are computed in blocks and handed to a *reducer*, which keeps only what it needs.

    ColumnSet: a presence tree and packed bit slices for each column
        |
        |  planner     orders the columns from fullest to emptiest, cuts them into
        v              blocks, and picks the cheapest exact method for each block
    +----------------+----------------+---------------+-------------------+
    | "adders"       | "packed"       | "multiply"    | "scatter", "wide" |  a tile:
    | 512 columns    | 512 columns    | 128 columns   | up to 32,768      |  a block,
    | bit slices     | four-bit codes | decoded int16 | decoded CSR       |  laid out
    | carry-save add | multiply-add   | multiply-add  | scatter-add       |  by row
    +----------------+----------------+---------------+-------------------+
        |
        |  scheduler   decodes another column's rows, and adds up the tile's rows there,
        v              which gives its sums with the whole block; on several threads
    Reducer.take       turns the sums into similarities, top-k neighbours, deviations ...
                       while they are still in cache

`pair_sums` drives these steps, and `sharded` gathers columns for them from sets of rows that do not
fit in memory together. Each pair is summed by scanning its emptier column, which is what makes a
skewed catalogue cheap. Where columns overlap very little, a caller may instead scan every column
against one wide sparse tile. That sums each pair twice, but gives a column's pairs all at once.

Where the trees do the work:

- The trees are the store. Every tile is decoded from them, and so is every scanned column.
- In dense blocks, counts and plain sums of up to 15 distinct values can use the bit-sliced adders.
  These compute root counts of ANDed slices, for 512 columns at once. They work on a tile of
  uncompressed slices, not on the stored trees.
- In dense blocks, centred sums use multiply-add on codes or decoded values, and no bit slices. So
  do plain sums where the adders cannot be used or would be slower.
- Sparse blocks use scatter-add on decoded values, as a sparse matrix product does.
- `PairSums.of`, for one pair, ANDs the two stored presence trees, and reads the shared rows' values
  from the packed slices.
"""
