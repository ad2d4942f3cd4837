"""Benchmarks against other libraries, the *peers*. Run them with ``python -m benchmarks``.

``cf`` holds the benchmarks of the recommenders on ratings, ``logs`` those on event logs, ``engine``
those of the engine, and ``harness`` what they share.

Each module that ``__main__.BENCHMARKS`` names has ``WORKLOADS``, the names of its inputs, and
``run(workload, settings)``, which yields rows of the report. Each keeps to these rules:

- The sides do the same work with the same settings, and are timed together by ``best_times``.
- They have the same threads. If the peer's call has none, we are also timed ``OnOneCpu``.
- Both answers are checked against an independent computation before the row is yielded. Where there
  is none, the row says what was checked.
"""
