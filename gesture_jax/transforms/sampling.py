"""The three ways in which a clip becomes network input: snippets, a volume or a track of joints.

Each gives one random example for training, and fixed views for scoring. `content` says what the
frames hold: a key of `PIXELS`, or of `LAYOUTS` for joints.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, Protocol

import numpy as np
from annotated_types import Interval, MinLen
from einops import rearrange

from gesture_jax.limits import Amount, Count, Share
from gesture_jax.transforms import joints, spatial, temporal
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.pixels import PIXELS

Scale = Annotated[float, Interval(gt=0, le=1)]


class Frames(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, indices: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True, kw_only=True)
class _Pictures:
    size: Count  # side of the network's input
    scales: Annotated[tuple[Scale, ...], MinLen(1)]  # training crops, as shares of the short side
    test_scale: Scale
    test_crops: Annotated[int, Interval(ge=1, le=5)] = 1  # the centre, then the corners

    def _cut(self, frames: np.ndarray, box: spatial.Box, content: str, mirror: bool) -> np.ndarray:
        pixels = PIXELS[content]
        frames = spatial.crop(frames, box, (self.size, self.size), pixels.interpolation)
        return pixels.present(pixels.mirror(frames) if mirror else frames)

    def _random_crop(
        self, frames: np.ndarray, content: str, mirror: bool, rng: np.random.Generator
    ) -> np.ndarray:
        box = spatial.random_box(frames.shape[1], frames.shape[2], self.scales, rng)
        return self._cut(frames, box, content, mirror)

    def _fixed_crops(self, frames: np.ndarray, content: str, mirror: bool) -> np.ndarray:
        boxes = spatial.fixed_boxes(frames.shape[1], frames.shape[2], self.test_scale)[: self.test_crops]
        return np.array([self._cut(frames, box, content, mirror) for box in boxes])


@dataclass(frozen=True, kw_only=True)
class Snippets(_Pictures):
    """One snippet from each segment of the clip, its frames stacked as channels. Each test snippet votes."""

    kind: Literal["snippets"] = "snippets"
    segments: Count
    test_segments: Count
    stack: Count = 1

    def shape(self, content: str) -> tuple[int, ...]:
        return self.segments, self.size, self.size, self.stack * PIXELS[content].channels

    def example(self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.segments, self.stack, rng)
        crop = self._random_crop(frames[indices.ravel()], content, mirror, rng)
        return rearrange(crop, "(s k) h w c -> s h w (k c)", k=self.stack)

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.test_segments, self.stack)
        crops = self._fixed_crops(frames[indices.ravel()], content, mirror)
        return rearrange(crops, "v (s k) h w c -> (v s) 1 h w (k c)", k=self.stack)


@dataclass(frozen=True, kw_only=True)
class Volume(_Pictures):
    """The whole clip, brought to a fixed length by dropping or repeating frames."""

    kind: Literal["volume"] = "volume"
    frames: Count
    time_jitter: Share = 0.0

    def shape(self, content: str) -> tuple[int, ...]:
        return self.frames, self.size, self.size, PIXELS[content].channels

    def _resample(self, frames: Frames, rng: np.random.Generator | None = None) -> np.ndarray:
        return frames[np.rint(temporal.resample(len(frames), self.frames, self.time_jitter, rng)).astype(int)]

    def example(self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        return self._random_crop(self._resample(frames, rng), content, mirror, rng)

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        return self._fixed_crops(self._resample(frames), content, mirror)


@dataclass(frozen=True, kw_only=True)
class Track:
    """The joints' coordinates over the whole clip, interpolated to a fixed length."""

    kind: Literal["track"] = "track"
    frames: Count
    time_jitter: Share = 0.0
    degrees: Annotated[float, Interval(ge=0, le=180)] = 0.0
    stretch: Share = 0.0
    reach: Share = 0.0
    offset: Amount = 0.0  # in mean bone lengths
    centring: Share = 0.0  # how much of the clip's mean pose is taken away, so that movement outweighs build

    def shape(self, content: str) -> tuple[int, ...]:
        return self.frames, 3 * len(LAYOUTS[content].joints)

    def example(
        self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator | None
    ) -> np.ndarray:
        layout = LAYOUTS[content]
        positions = temporal.resample(len(frames), self.frames, self.time_jitter, rng)
        before, after = np.split(frames[np.r_[np.floor(positions), np.ceil(positions)].astype(int)], 2)
        track = joints.normalise(before + (after - before) * (positions % 1)[:, None, None], layout)
        track -= self.centring * track.mean(axis=0)
        if mirror:
            track = joints.mirror(track, layout)
        if rng is not None:
            track = joints.restyle(track, self.reach, self.offset, rng)
            track = joints.perturb(track, self.degrees, self.stretch, rng)
        return rearrange(track, "t j c -> t (j c)").astype(np.float32)

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        return self.example(frames, content, mirror, None)[None]


Sampling = Snippets | Volume | Track
