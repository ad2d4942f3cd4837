"""The time and the peak memory of a fresh process. It needs Linux."""

import subprocess
import sys
import time

# Not getrusage: its peak is inherited from the parent, which holds the whole workload.
_REPORT = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def of_code(code: str, *arguments: object) -> tuple[float, int, str]:
    """The seconds, the peak resident bytes, and what the code printed."""
    command = [sys.executable, "-c", f"import sys\n{code}\n{_REPORT}", *map(str, arguments)]
    start = time.perf_counter()
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds, (printed, _, peak) = (
        time.perf_counter() - start,
        child.stdout.rstrip().rpartition("\n"),
    )
    if child.returncode:
        raise RuntimeError(child.stderr)
    return seconds, 1024 * int(peak), printed


def of_command(arguments: list[str]) -> tuple[float, int, str]:
    return of_code("from ptree_cf.cli import main; assert not main(sys.argv[1:])", *arguments)
