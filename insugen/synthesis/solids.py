"""Solids of revolution, ray-traced from their profiles.

A profile is an (n, 2) array of points, each a distance along the axis and a radius, in radii of the
widest shed. It runs from the axis at the top, outwards, and back to the axis underneath. In the picture
the axis points right, and `tilt` turns its far end towards the camera, which shows the underside.
"""

import math
from typing import NamedTuple

import numpy as np

_LEAST_SINE = 0.03  # the ray equation divides by the tilt's sine


class Grid(NamedTuple):
    """The pixels of a sprite. The solid's top, on its axis, lies `origin` pixels from the left edge."""

    scale: float  # pixels in a radius
    origin: int
    width: int
    half_height: int
    sin: float
    cos: float

    @classmethod
    def around(cls, length: float, tilt: float, scale: float) -> Grid:
        sin = math.copysign(max(abs(math.sin(math.radians(tilt))), _LEAST_SINE), tilt)
        cos = math.sqrt(1 - sin**2)
        origin = math.ceil(abs(sin) * scale) + 1
        return cls(
            scale, origin, 2 * origin + math.ceil(length * cos * scale), math.ceil(scale) + 1, sin, cos
        )


class Surface(NamedTuple):
    """What the camera sees of a solid: an entry for each pixel that it covers."""

    pixels: np.ndarray  # indices into the flattened sprite
    depth: np.ndarray  # greater is nearer
    along: np.ndarray
    radius: np.ndarray
    outward: np.ndarray  # (2, n): from the axis, down the picture and across it towards the camera
    normal: np.ndarray  # (3, n): right, down and towards the camera


def rounded(profile: np.ndarray) -> np.ndarray:
    """The profile with its corners cut, by one pass of Chaikin's rule."""
    starts, steps = profile[:-1], np.diff(profile, axis=0)
    cut = np.stack([starts + 0.25 * steps, starts + 0.75 * steps], axis=1).reshape(-1, 2)
    return np.vstack([profile[:1], cut[1:-1], profile[-1:]])


def trace(profile: np.ndarray, grid: Grid) -> Surface:
    """Each stretch of the profile sweeps a cone, which a ray meets where a quadratic is zero."""
    points = profile.astype(np.float32)
    steps = np.diff(points, axis=0) + np.float32(1e-5)
    along, radius, d_along, d_radius = (v[:, None, None] for v in (*points[:-1].T, *steps.T))
    sin, cos = grid.sin, grid.cos
    # The solid is the same above and below its axis, so only the lower half is traced.
    x = (np.arange(grid.width, dtype=np.float32) + 0.5 - grid.origin) / np.float32(grid.scale)
    y = (np.arange(grid.half_height, dtype=np.float32) + 0.5) / np.float32(grid.scale)
    y = y[y < points[:, 1].max()]

    offset, run = along * cos - x, d_along * cos
    square = run**2 - (sin * d_radius) ** 2 + np.float32(1e-9)
    discriminant = (offset * d_radius - radius * run) ** 2 - square * y[:, None] ** 2
    # Of the two roots, this one always faces the camera.
    share = (np.sqrt(np.abs(discriminant)) * sin + (sin**2 * radius * d_radius - offset * run)) / square
    depths = (along + share * d_along - x * cos) / sin
    depths[(discriminant < 0) | (np.abs(share - 0.5) > 0.502)] = -np.inf
    depth = depths.max(axis=0)
    rows, columns = np.nonzero(depth > -np.inf)
    stretch = depths[:, rows, columns].argmax(axis=0)
    share, depth = share[stretch, rows, columns], depth[rows, columns]

    normals = _normals(steps)
    ends = np.hstack([points, normals]).T
    at, reach, axial, radial = ends[:, stretch] * (1 - share) + ends[:, stretch + 1] * share
    outward = np.stack([y[rows], depth * cos - x[columns] * sin])
    down, across = outward * (radial / np.maximum(reach, 1e-3))
    normal = np.stack([axial * cos - across * sin, down, axial * sin + across * cos])
    normal /= np.sqrt((normal**2).sum(axis=0)) + 1e-6

    lower, upper = (
        row * grid.width + columns for row in (grid.half_height + rows, grid.half_height - 1 - rows)
    )
    return Surface(
        np.concatenate([lower, upper]),
        np.concatenate([depth, depth]),
        np.concatenate([at, at]),
        np.concatenate([reach, reach]),
        np.hstack([outward, outward * np.array([[-1], [1]], np.float32)]),
        np.hstack([normal, normal * np.array([[1], [-1], [1]], np.float32)]),
    )


def _normals(steps: np.ndarray) -> np.ndarray:
    """At each point of a profile, between its two stretches' normals. The longer one counts more."""
    flat = steps[:, ::-1] * np.array([-1, 1], np.float32)
    flat /= np.sqrt(np.hypot(*flat.T))[:, None]
    summed = np.vstack([flat[:1], flat[:-1] + flat[1:], flat[-1:]])
    return summed / (np.hypot(*summed.T)[:, None] + 1e-6)
