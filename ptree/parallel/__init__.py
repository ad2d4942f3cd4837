"""Running work on threads or on Dask, with progress and Ctrl-C."""
