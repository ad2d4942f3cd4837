"""Using rasterio from any thread, without leaving the process's settings changed."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ptree._util.optional import require_extra

_CACHE_BYTES = 128 << 20  # GDAL's own default is a twentieth of the machine's memory.

_cache_lock = threading.Lock()
_earlier_cache_sizes: list[int] = []  # What each open session found. The first is the caller's own.


@contextmanager
def rasterio_session() -> Iterator[Any]:
    """Yield the rasterio module, with GDAL's cache bounded and its errors raised as `OSError`.

    Two warnings are silenced, because images without map coordinates are supported, and so are
    files with both a nodata value and an alpha band.
    """
    with require_extra("raster"):
        import rasterio
    with (
        rasterio.Env(),
        _bounded_cache(rasterio.env),
        _ignoring(rasterio.errors.NotGeoreferencedWarning),
        _ignoring(rasterio.errors.NodataShadowWarning),
    ):
        try:
            yield rasterio
        except rasterio.errors.RasterioError as error:
            raise OSError(str(error.__cause__ or error)) from None


@contextmanager
def _bounded_cache(env: Any) -> Iterator[None]:
    """Bound GDAL's cache. All threads share it, so only the last session to end restores it."""
    with _cache_lock:
        _earlier_cache_sizes.append(env.get_gdal_config("GDAL_CACHEMAX"))
        env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    try:
        yield
    finally:
        with _cache_lock:
            env.set_gdal_config("GDAL_CACHEMAX", _earlier_cache_sizes.pop())


@contextmanager
def _ignoring(category: type[Warning]) -> Iterator[None]:
    """Add one warning filter, and take only that one out again.

    `warnings.catch_warnings` puts back a copy of all the filters, so when two threads overlap, the
    first one's filters stay for good.
    """
    filters: Any = warnings.filters
    ignore = ("ignore", None, category, None, 0)
    filters.insert(0, ignore)
    try:
        yield
    finally:
        with suppress(ValueError):  # Another thread may have reset the filters.
            filters.remove(ignore)
