"""A pinhole camera, and a depth-buffered renderer of capsules that draws all frames at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from einops import rearrange
from jaxtyping import Float, UInt8

from data_builders.synthetic_scene.figure import Capsule

WIDTH, HEIGHT = 160, 120
FOCAL_LENGTH = 170  # pixels


class Surface(NamedTuple):
    """What each pixel sees."""

    capsule: UInt8[np.ndarray, "time height width"]  # counted from 1; 0 where there is none
    depth: Float[np.ndarray, "time height width"]  # metres; infinite where there is none
    light: Float[np.ndarray, "time height width"]  # 0..1


def project(points: Float[np.ndarray, "*batch 3"]) -> Float[np.ndarray, "*batch 2"]:
    """From camera coordinates to (x, y) in the image, where pixel centres are whole numbers."""
    return FOCAL_LENGTH * points[..., :2] / points[..., 2:] * [1, -1] + [(WIDTH - 1) / 2, (HEIGHT - 1) / 2]


def rasterise(capsules: Sequence[Capsule]) -> Surface:
    shape = (len(capsules[0].start), HEIGHT, WIDTH)
    surface = Surface(
        np.zeros(shape, np.uint8), np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32)
    )
    for number, capsule in enumerate(capsules, start=1):
        _draw(capsule, number, surface)
    return surface


def _draw(capsule: Capsule, number: int, surface: Surface) -> None:
    """Draws a capsule wherever it is the nearest thing, looking only at a small window in each frame."""
    start, end = project(capsule.start), project(capsule.end)
    start_z, end_z = capsule.start[:, 2], capsule.end[:, 2]
    scale = FOCAL_LENGTH / ((start_z + end_z) / 2)  # pixels per metre, taken as constant over one capsule
    radius = capsule.radius * scale
    columns, rows = (
        _window(start[:, axis], end[:, axis], radius, size) for axis, size in enumerate((WIDTH, HEIGHT))
    )
    columns, rows = rearrange(columns, "t w -> t 1 w"), rearrange(rows, "t h -> t h 1")
    per_frame = np.array(
        [*start.T, *(end - start).T, start_z * scale, (end_z - start_z) * scale, radius, scale], np.float32
    )
    x0, y0, dx, dy, z0, dz, radius, scale = rearrange(per_frame, "n t -> n t 1 1")
    x, y = columns.astype(np.float32) - x0, rows.astype(np.float32) - y0

    # A capsule is a row of balls. A ray first meets the one at `along`: the ball that it passes closest to,
    # or one nearer the camera if the segment is tilted.
    flat = dx**2 + dy**2 + 1e-6
    half_chord = np.sqrt(np.maximum(radius**2 - (x * dy - y * dx) ** 2 / flat, 0))
    along = np.clip((x * dx + y * dy) / flat - half_chord * (dz / np.sqrt(flat * (flat + dz**2))), 0, 1)
    x, y = x - along * dx, y - along * dy
    inside = radius**2 - x**2 - y**2
    bulge = np.sqrt(np.maximum(inside, 0))
    depth = (z0 + along * dz - bulge) / scale
    light = 0.55 + (0.42 * bulge - 0.16 * y) / radius  # lit from the front and above

    pixel = (rearrange(np.arange(len(start)), "t -> t 1 1") * HEIGHT + rows) * WIDTH + columns
    seen = (inside > 0) & (depth < surface.depth.take(pixel))
    for buffer, values in zip(surface, (number, depth[seen], light[seen]), strict=True):
        buffer.put(pixel[seen], values)


def _window(
    start: Float[np.ndarray, " time"],
    end: Float[np.ndarray, " time"],
    radius: Float[np.ndarray, " time"],
    size: int,
) -> np.ndarray:
    """For each frame, a run of pixel indices that covers the capsule along one axis."""
    first = np.ceil(np.minimum(start, end) - radius).astype(int)
    longest = np.max(np.maximum(start, end) + radius - first)
    return np.clip(first[:, None] + np.arange(int(longest) + 1), 0, size - 1)
