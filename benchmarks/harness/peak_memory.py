"""The time and the peak memory of a fresh process. It needs Linux."""

import subprocess
import sys
import time

# getrusage would report a peak inherited from the parent, which holds the whole workload.
_PRELUDE = """import sys
def memory(field):
    with open("/proc/self/status") as status:
        return 1024 * int(status.read().split(field + ":")[1].split()[0])
"""


def of_code(code: str, *arguments: object) -> tuple[float, int, str]:
    """Run Python code. Return the seconds, the peak resident bytes, and what it printed.

    The code can call ``memory("VmRSS")`` for its resident bytes, and ``memory("VmHWM")`` for their
    peak so far.
    """
    program = f"{_PRELUDE}{code}\nprint(memory('VmHWM'))"
    command = [sys.executable, "-c", program, *map(str, arguments)]
    start = time.perf_counter()
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    printed, _, peak = child.stdout.rstrip().rpartition("\n")
    if child.returncode:
        raise RuntimeError(child.stderr)
    return seconds, int(peak), printed


def of_command(arguments: list[str]) -> tuple[float, int, str]:
    """Like ``of_code``, for the ``ptree-cf`` command."""
    return of_code("from ptree_cf.cli import main; assert not main(sys.argv[1:])", *arguments)
