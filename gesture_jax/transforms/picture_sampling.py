"""The ways in which pictures become network input: snippets, a volume, or clouds of points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval, MinLen
from einops import rearrange

from gesture_jax.runtime.limits import Count, Share
from gesture_jax.transforms import cloud, spatial, temporal
from gesture_jax.transforms.modality import Frames
from gesture_jax.transforms.pixels import Pixels, as_channels
from gesture_jax.transforms.sampler import Sampling

Scale = Annotated[float, Interval(gt=0, le=1)]


Pictures = Sequence[np.ndarray]


class _Picked(Sequence[np.ndarray]):
    """Some frames, each decoded just before it is cropped, while it is still in the CPU's cache."""

    def __init__(self, frames: Frames, indices: np.ndarray) -> None:
        self._frames, self._indices = frames, indices.ravel().tolist()
        self._last = self._indices[0], frames[self._indices[0]]

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, place: Any) -> Any:
        if (index := self._indices[place]) != self._last[0]:
            self._last = index, self._frames[index]
        return self._last[1]


@dataclass(frozen=True, kw_only=True)
class _Pictures(Sampling):
    reads = Pixels
    dtype = np.uint8

    size: Count  # side of the network's input
    scales: Annotated[tuple[Scale, ...], MinLen(1)]  # training crops, as shares of the short side
    test_scale: Scale
    test_crops: Annotated[int, Interval(ge=1, le=5)] = 1  # the centre, then the corners

    def _cut(self, frames: Pictures, box: spatial.Box, content: Pixels, mirror: bool) -> np.ndarray:
        crop = spatial.crop(frames, box, (self.size, self.size), content.interpolation)
        return content.levels(content.mirror(crop) if mirror else crop)

    def _random_crop(
        self, frames: Pictures, content: Pixels, mirror: bool, rng: np.random.Generator
    ) -> np.ndarray:
        box = spatial.random_box(frames[0].shape[0], frames[0].shape[1], self.scales, rng)
        return self._cut(frames, box, content, mirror)

    def _fixed_crops(self, frames: Pictures, content: Pixels, mirror: bool) -> np.ndarray:
        frames = list(frames)  # decoded once for all crops
        boxes = spatial.fixed_boxes(frames[0].shape[0], frames[0].shape[1], self.test_scale)[
            : self.test_crops
        ]
        return np.array([self._cut(frames, box, content, mirror) for box in boxes])


@dataclass(frozen=True, kw_only=True)
class Snippets(_Pictures):
    """One snippet from each segment of the clip, its frames stacked as channels. Each test snippet votes."""

    whole_clip = False

    kind: Literal["snippets"] = "snippets"
    segments: Count
    test_segments: Count
    stack: Count = 1

    def shape(self, content: Pixels) -> tuple[int, ...]:
        return self.segments, self.size, self.size, self.stack * content.channels

    def views_shape(self, content: Pixels) -> tuple[int, ...]:
        return self.test_crops * self.test_segments, 1, *self.shape(content)[1:]

    def draft(self, frames: Frames, content: Pixels, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.segments, self.stack, rng)
        return as_channels(self._random_crop(_Picked(frames, indices), content, mirror, rng), self.stack)

    def views(self, frames: Frames, content: Pixels, mirror: bool) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.test_segments, self.stack)
        crops = self._fixed_crops(_Picked(frames, indices), content, mirror)
        return as_channels(rearrange(crops, "v t h w c -> (v t) h w c"), self.stack)[:, None]


@dataclass(frozen=True, kw_only=True)
class Volume(_Pictures):
    """The whole clip, brought to a fixed length by dropping or repeating frames."""

    kind: Literal["volume"] = "volume"
    frames: Count
    time_jitter: Share = 0.0

    def shape(self, content: Pixels) -> tuple[int, ...]:
        return self.frames, self.size, self.size, content.channels

    def views_shape(self, content: Pixels) -> tuple[int, ...]:
        return self.test_crops, *self.shape(content)

    def _resample(self, frames: Frames, rng: np.random.Generator | None = None) -> Pictures:
        return _Picked(frames, temporal.nearest(len(frames), self.frames, self.time_jitter, rng))

    def draft(self, frames: Frames, content: Pixels, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        return self._random_crop(self._resample(frames, rng), content, mirror, rng)

    def views(self, frames: Frames, content: Pixels, mirror: bool) -> np.ndarray:
        return self._fixed_crops(self._resample(frames), content, mirror)


@dataclass(frozen=True, kw_only=True)
class Cloud(Sampling):
    """The whole clip at a fixed length, as points drawn mostly from the pixels that move."""

    reads = Pixels

    kind: Literal["cloud"] = "cloud"
    frames: Count
    size: Count  # the side of the pictures that the points are drawn from
    points: Count  # in each frame
    contrast: Annotated[int, Interval(ge=0, le=127)]  # a pixel that changes by more levels has moved
    values: bool = True  # points carry their pixels' values; colours tell more of the person than the gesture
    depth_mm: Count = 1000  # depth this far in front of and behind the body fills the 8 bits
    test_views: Count = 1  # each draws its own points, and all but the first are varied half as much
    time_jitter: Share = 0.0
    stretch: Share = 0.0
    reach: Share = 0.0

    def shape(self, content: Pixels) -> tuple[int, ...]:
        return self.frames, self.points, 3 + self.values * content.channels

    def views_shape(self, content: Pixels) -> tuple[int, ...]:
        return self.test_views, *self.shape(content)

    def draft(
        self, frames: Frames, content: Pixels, mirror: bool, rng: np.random.Generator, amount: float = 1.0
    ) -> np.ndarray:
        picked = _Picked(frames, temporal.nearest(len(frames), self.frames, amount * self.time_jitter, rng))
        whole = spatial.Box(0, 0, *picked[0].shape[:2])
        clip = spatial.crop(picked, whole, (self.size, self.size), content.interpolation)
        clip = content.mirror(clip) if mirror else clip
        clip = content.levels(clip, self.depth_mm)
        points = cloud.draw_points(clip, self.points, self.contrast, rng)
        points = points if self.values else points[..., [0, 1, -1]]
        return cloud.vary(points, amount * self.stretch, amount * self.reach, rng)

    def describe(self, content: Pixels) -> dict[str, Any]:
        return content.describe(self.depth_mm)

    def views(self, frames: Frames, content: Pixels, mirror: bool) -> np.ndarray:
        rng, amounts = np.random.default_rng(0), [0.0] + [0.5] * (self.test_views - 1)
        return np.stack([self.draft(frames, content, mirror, rng, amount) for amount in amounts])
