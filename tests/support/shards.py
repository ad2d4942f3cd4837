"""Writing rows as Parquet for `shard_ratings`, and reading back what shards wrote."""

import polars as pl


def as_parquet(folder, rows, files=3):
    """`rows` is a frame, or the users, the items and perhaps the ratings."""
    if not isinstance(rows, pl.DataFrame):
        rows = pl.DataFrame(dict(zip(("user", "item", "rating"), rows, strict=False)), strict=False)
    folder.mkdir()
    for at, part in enumerate(rows.iter_slices(-(-len(rows) // files))):
        part.write_parquet(folder / f"{at:02}.parquet")
    return folder


def read_lists(folder):
    """The lists in a folder, in the order of `recommend()`."""
    return pl.read_parquet(folder).sort("user", "rank")
