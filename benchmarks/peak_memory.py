"""The peak memory of a fresh process that loads a store and finds every item's neighbours."""

import subprocess
import sys
from pathlib import Path

import polars as pl

import ptree_cf as cf

# Not getrusage: on Linux its peak is inherited from the parent, which holds the whole workload.
STATUS = Path("/proc/self/status")


def available() -> bool:
    return STATUS.exists()


def measure(store: Path, similarity: str, n: int, threads: int) -> tuple[int, pl.DataFrame]:
    """The peak resident bytes, and the table the process found."""
    answer = store.with_name("answer.parquet")
    arguments = map(str, (store, similarity, n, threads, answer))
    child = subprocess.run(
        [sys.executable, "-m", __name__, *arguments], stdout=subprocess.PIPE, check=True
    )
    return int(child.stdout), pl.read_parquet(answer)


def _child(store: str, similarity: str, n: str, threads: str, answer: str) -> None:
    model = cf.ItemKNN(similarity=similarity, threads=int(threads)).fit(cf.load(store))
    table = model.similar_items(n=int(n))
    fields = dict(entry.split(":", 1) for entry in STATUS.read_text().splitlines())
    print(int(fields["VmHWM"].split()[0]) * 1024)
    table.write_parquet(answer)


if __name__ == "__main__":
    _child(*sys.argv[1:])
