"""The limits on memory and CPUs that Linux control groups set, as in a container or a batch job.

A process is bound by its own group and by every group above it. Versions 1 and 2 of the interface
keep the same facts in files of different names, and one system may mount both.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_NO_LIMIT = 1 << 62  # Version 1 writes "no limit" as a number above this.
# The file with a limit, the file with the use, and the prefix of the totals in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
# The kernel drops these caches when a group needs the room.
_RECLAIMABLE = ("active_file", "inactive_file", "slab_reclaimable")


def unused_memory() -> Iterator[int]:
    """Yield the bytes that are left under each limit, after the use of all the group's members."""
    for limit_file, use_file, prefix in _memory_files():
        if (limit := _number(limit_file, _NO_LIMIT)) < _NO_LIMIT:
            words = _read(limit_file.with_name("memory.stat")).split()
            totals = dict(zip(words[::2], words[1::2], strict=False))
            cached = sum(int(totals.get(prefix + name, 0)) for name in _RECLAIMABLE)
            yield limit - max(0, _number(use_file, 0) - cached)


@cache
def cpu_quota() -> int | None:
    """Return the tightest quota of processor time, rounded up to whole CPUs, if there is one."""
    quotas = []
    for folder in _folders("cpu"):
        files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match " ".join(_read(folder / name) for name in files).split():
            case [quota, period] if quota.isdigit():  # No limit is "max" or -1.
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


@cache
def _memory_files() -> list[tuple[Path, Path, str]]:
    return [
        (folder / limit, folder / use, prefix)
        for folder in _folders("memory")
        for limit, use, prefix in _MEMORY_FILES
        if _read(folder / limit)
    ]


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those above it, as far as it can see."""
    groups = {}
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read(_PROCESS / "mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            # A container may have only a branch of the groups mounted.
            group = groups[kind]
            below = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, each) for each in (below, *below.parents))


def _number(file: Path, default: int) -> int:
    text = _read(file)
    return int(text) if text.isdigit() else default


def _read(file: Path) -> str:
    """Return a file's text, or nothing if this system lacks the file or hides it."""
    with suppress(OSError):
        return file.read_bytes().decode(errors="surrogateescape").strip()
    return ""
