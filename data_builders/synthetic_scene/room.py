"""The background: a papered wall with pictures, and a floor."""

import cv2
import numpy as np
from jaxtyping import UInt8

from data_builders.synthetic_scene.figure import random_colour
from data_builders.synthetic_scene.render import HEIGHT, WIDTH


def random_room(rng: np.random.Generator, skirting: int) -> UInt8[np.ndarray, "height width 3"]:
    """An empty room whose wall meets the floor at row `skirting`."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    stripes = 1 + rng.uniform(0, 0.04) * np.sin(columns * rng.uniform(0.3, 0.9) + rng.uniform(0, 2 * np.pi))
    room = stripes[..., None] * random_colour(rng, saturation=(0.05, 0.3), value=(0.65, 0.92))
    for left in rng.choice(np.arange(0, WIDTH, 40), rng.integers(1, 4), replace=False):
        x, y, width, height = rng.integers([left, 8, 16, 14], [left + 10, 36, 30, 30])
        room[y : y + height, x : x + width] = random_colour(rng, saturation=(0, 0.4), value=(0.3, 0.6))
        picture = room[y + 2 : y + height - 2, x + 2 : x + width - 2]
        picture[:] = cv2.resize(rng.uniform(90, 230, (3, 3, 3)), picture.shape[1::-1])

    # Floorboards run towards the vanishing point in the middle of the image.
    across = (columns[skirting:] - WIDTH / 2) / (rows[skirting:] - HEIGHT / 2)
    boards = 1 + 0.05 * np.tanh(3 * np.sin(across * rng.uniform(8, 16) + rng.uniform(0, 2 * np.pi)))
    room[skirting:] = boards[..., None] * random_colour(rng, saturation=(0.1, 0.4), value=(0.5, 0.75))
    room[skirting - 3 : skirting] = 225

    for cells, strength in (((3, 4), 0.05), ((HEIGHT // 3, WIDTH // 3), 0.015)):  # uneven light, then grain
        room *= cv2.resize(rng.normal(1, strength, cells), (WIDTH, HEIGHT))[..., None]
    return room.clip(0, 255).astype(np.uint8)
