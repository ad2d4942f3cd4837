"""Where a scene's pixels lie, and whether two scenes' pixels coincide."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

from ptree._util.arrays import Array
from ptree.parallel.chunking import chunks
from ptree.raster.session import rasterio_session

WINDOW_PIXELS = 1 << 20
_TOLERANCE = 1e-3  # Grids are the same if their corners differ by less, in pixels.
_CODE_AT_END = re.compile(r"(AUTHORITY|ID)\[[^]]*]]$")  # of a CRS's WKT
_RELATIVE_TOLERANCE = 1e-10  # Some formats keep control points as text, with 13 digits.


class PixelGrid(NamedTuple):
    """A scene's size and place. It is also the `row_order` of the scene's trees.

    A scene without a transform may be placed by `control`, which can be saved as JSON. It has
    `points` with their `crs`, or `rpcs`, or both. A point is a row, a column, x, y and z.
    """

    shape: tuple[int, int]
    crs: Any = None
    transform: Any = None
    control: dict[str, Any] | None = None

    @classmethod
    def of_file(cls, file: Any) -> PixelGrid:
        """Return the grid of an open file."""
        control: dict[str, Any] = {}
        if file.transform.is_identity:  # Like GDAL, prefer a transform to control points.
            points, crs = file.gcps
            if points:
                control["points"] = sorted([p.row, p.col, p.x, p.y, p.z] for p in points)
                control["crs"] = crs.to_wkt() if crs else None
            if file.rpcs:
                control["rpcs"] = file.rpcs.to_dict()
        return cls(file.shape, file.crs, file.transform, control or None)

    @property
    def has_transform(self) -> bool:
        """Whether there is a transform. rasterio gives the identity to a file that has none."""
        return self.transform is not None and not self.transform.is_identity

    def coincides(self, other: PixelGrid) -> bool:
        """Whether the pixels are the same. Control points count only if both grids have them."""
        if self.shape != other.shape or self.crs != other.crs:
            return False
        if self.control and other.control and not _is_same_control(self.control, other.control):
            return False
        height, width = self.shape
        corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
        moved = np.linalg.solve(_matrix(other.transform), _matrix(self.transform) @ corners)
        return bool(np.abs(moved - corners).max() < _TOLERANCE)

    def shared_with(self, other: Any) -> PixelGrid:
        """Return the grid of a result made from rows on this grid and rows in the order `other`.

        An image made from a bare array goes with any scene of its shape, since it has no place.
        """
        if not isinstance(other, PixelGrid):
            raise ValueError(
                "a scene's pixels are in Peano order, and these rows may not be: make them from "
                "a 2-D image with the scene's to_tree(image) or to_column(image). Values "
                "that came from the scene's own columns become an image with to_image(values)"
            )
        fuller, barer = sorted([self, other], key=_known_parts, reverse=True)
        if not fuller.coincides(
            barer._replace(
                crs=barer.crs or fuller.crs,
                transform=barer.transform if _known_parts(barer)[0] else fuller.transform,
            )
        ):
            raise ValueError(f"these scenes are on different grids: {self}; and {other}")
        return fuller

    def windows(self, pixels: int = WINDOW_PIXELS) -> list[Any]:
        """Cover the grid with windows of at most `pixels`, of whole rows if one row fits."""
        from rasterio.windows import Window

        height, width = self.shape
        return [
            Window.from_slices(rows, columns)
            for rows in chunks(height, max(1, pixels // width))
            for columns in chunks(width, pixels)
        ]

    def creation_options(self) -> dict[str, Any]:
        """Return the arguments of `rasterio.open` that put a new file on this grid."""
        from rasterio.control import GroundControlPoint
        from rasterio.crs import CRS
        from rasterio.rpc import RPC

        height, width = self.shape
        options = {"height": height, "width": width, "crs": self.crs}
        if not self.control or self.has_transform:
            return options | {"transform": self.transform}
        if "points" in self.control:
            options["gcps"] = [GroundControlPoint(*point) for point in self.control["points"]]
            options["crs"] = self.control["crs"] or self.crs or CRS()
        if "rpcs" in self.control:
            options["rpcs"] = RPC(**self.control["rpcs"])
        return options

    def briefly(self) -> str:
        """Like `str`, but call a CRS that has no code by its name.

        rasterio would search its database for a code, which takes a tenth of a second.
        """
        named = re.fullmatch(r'\w+\["([^"]+)".*', self.crs.to_wkt() if self.crs else "")
        if named is None or _CODE_AT_END.search(named[0]):
            return str(self)
        return str(self._replace(crs=named[1]))

    def __str__(self) -> str:
        size = f"{self.shape[1]} by {self.shape[0]} pixels"
        if self.control and "points" in self.control:
            points = self.control["points"]
            x, y = np.mean(points, axis=0)[2:4]
            crs = _as_crs(self.control["crs"]) or "no CRS"
            return f"{size} with {len(points)} control points around ({x:.10g}, {y:.10g}) in {crs}"
        if self.control:
            rpcs = self.control["rpcs"]
            return f"{size} with RPCs around ({rpcs['long_off']:.10g}, {rpcs['lat_off']:.10g})"
        (a, b, left), (d, e, top), _ = _matrix(self.transform)
        text = (
            f"{size} of {np.hypot(a, d):.10g} by {np.hypot(b, e):.10g} "
            f"from ({left:.10g}, {top:.10g}) in {self.crs or 'no CRS'}"
        )
        if rotation := np.degrees(np.arctan2(d, a)):
            return f"{text}, turned by {rotation:.10g} degrees"
        return f"{text}, south up" if e > 0 and self.crs else text


def as_rasterio_georeference(crs: Any, transform: Any) -> tuple[Any, Any]:
    """Convert a CRS and an affine transform to rasterio's own types. Either may be None."""
    with rasterio_session() as rasterio:
        return _as_crs(crs), None if transform is None else rasterio.Affine(*transform[:6])


def reprojected(points: Array, source_crs: Any, target_crs: Any) -> Array | None:
    """Convert rows of x, y and perhaps z to another CRS. Return None if any has no place there."""
    from rasterio._err import CPLE_BaseError  # rasterio gives GDAL's errors no public name.
    from rasterio.warp import transform

    try:
        moved = np.array(transform(source_crs, target_crs, *points.T.tolist())).T
    except CPLE_BaseError:
        return None
    return moved if np.isfinite(moved).all() else None


def checked_control(control: Any) -> dict[str, Any]:
    """Return the `control` of a saved raster, and raise if it is damaged."""
    PixelGrid((1, 1), control=dict(control)).creation_options()
    if not _is_same_control(control, control):
        raise ValueError("the control points are not numbers")
    return dict(control)


def _as_crs(crs: Any) -> Any:
    from rasterio.crs import CRS

    return None if crs is None else CRS.from_user_input(crs)


def _known_parts(grid: PixelGrid) -> tuple[bool, bool]:
    return grid.has_transform or bool(grid.control), bool(grid.crs)


def _matrix(transform: Any) -> Any:
    return np.eye(3) if transform is None else np.reshape(transform, (3, 3))


def _is_same_control(a: dict[str, Any], b: dict[str, Any]) -> bool:
    def numbers(control: dict[str, Any]) -> Any:
        rpcs = sorted(control.get("rpcs", {}).items())
        terms = [value for name, value in rpcs if not name.startswith("err_")]
        return np.hstack([*control.get("points", ()), *terms])

    xs, ys = numbers(a), numbers(b)
    return (
        _as_crs(a.get("crs")) == _as_crs(b.get("crs"))
        and len(xs) == len(ys)
        and np.allclose(xs, ys, rtol=_RELATIVE_TOLERANCE)
    )
