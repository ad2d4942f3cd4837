"""Benchmarks against peers, in the same run with the same threads: ``python -m benchmarks``.

Each module named in ``__main__.BENCHMARKS`` has ``WORKLOADS`` and ``run(workload, settings)``,
which yields rows of the report. A row is yielded only after its answer has been checked.
"""
