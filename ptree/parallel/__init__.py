"""Running work on threads or on Dask, with progress reports and a prompt response to Ctrl-C.

- `chunking` cuts work into tasks.
- `threads` runs tasks on threads, and `dask` runs them on a cluster.
- `blas` keeps BLAS from starting threads under ours.
- `fork` knows whether a forked process has lost Polars' threads.
- `progress` tells a listener how much of a long call is done.
- `_atomics.pxd` declares the atomic operations with which native tasks coordinate.
"""
