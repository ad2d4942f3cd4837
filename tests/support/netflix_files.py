"""Writing generated ratings as text files, in the layout of the Netflix Prize."""

import gzip
from pathlib import Path


def netflix_blocks(rows, line="{0},{2},2005-09-06"):
    """Maps each item to its block of text: `ITEM:`, then a line for each of its ratings.

    Each of `rows` is (user, item, rating), and is formatted by `line`.
    """
    return {
        item: f"{item}:\n" + "".join(line.format(*row) + "\n" for row in rows if row[1] == item)
        for item in sorted({row[1] for row in rows})
    }


def write_files(texts):
    """Writes each text to its path in Latin-1, as Netflix did, and gzips it if the path says so."""
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        content = text.encode("latin-1")
        Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
