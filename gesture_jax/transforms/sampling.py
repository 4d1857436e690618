"""The three ways in which a clip becomes network input: snippets, a volume or a track of joints.

Each gives random examples for training, and fixed views for scoring. An example is made in two steps:
`draft` reads one clip and draws its random numbers, and `finish` turns a list of drafts into a batch.
`content` says what the frames hold: a key of `PIXELS`, or of `LAYOUTS` for joints.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, Protocol

import numpy as np
from annotated_types import Interval, MinLen
from einops import rearrange

from gesture_jax.limits import Amount, Count, Share
from gesture_jax.transforms import distortion, joints, spatial, temporal
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.pixels import PIXELS, as_channels

Scale = Annotated[float, Interval(gt=0, le=1)]


class Frames(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, indices: int | slice | np.ndarray, /) -> np.ndarray: ...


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
class _Pictures:
    size: Count  # side of the network's input
    scales: Annotated[tuple[Scale, ...], MinLen(1)]  # training crops, as shares of the short side
    test_scale: Scale
    test_crops: Annotated[int, Interval(ge=1, le=5)] = 1  # the centre, then the corners
    distortion: Share = 0.0  # how far training crops are stretched, sheared, shifted and bent
    shading: Share = 0.0  # how far their contrast and brightness change

    def finish(self, drafts: Sequence[np.ndarray], content: str) -> np.ndarray:
        return np.stack(drafts)

    def _cut(self, frames: Pictures, box: spatial.Box, content: str, mirror: bool) -> np.ndarray:
        pixels = PIXELS[content]
        return pixels.show(spatial.crop(frames, box, (self.size, self.size), pixels.interpolation), mirror)

    def _random_crop(
        self, frames: Pictures, content: str, mirror: bool, rng: np.random.Generator
    ) -> np.ndarray:
        box = spatial.random_box(frames[0].shape[0], frames[0].shape[1], self.scales, rng)
        if self.distortion:
            pixels = PIXELS[content]
            crop = distortion.distorted_crop(
                frames, box, self.size, pixels.interpolation, self.distortion, rng
            )
            clip = pixels.show(crop, mirror)
        else:
            clip = self._cut(frames, box, content, mirror)
        return distortion.shade(clip, self.shading, rng) if self.shading else clip

    def _fixed_crops(self, frames: Pictures, content: str, mirror: bool) -> np.ndarray:
        frames = list(frames)  # decoded once for all crops
        boxes = spatial.fixed_boxes(frames[0].shape[0], frames[0].shape[1], self.test_scale)[
            : self.test_crops
        ]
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

    def draft(self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.segments, self.stack, rng)
        return as_channels(self._random_crop(_Picked(frames, indices), content, mirror, rng), self.stack)

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        indices = temporal.snippets(len(frames), self.test_segments, self.stack)
        crops = self._fixed_crops(_Picked(frames, indices), content, mirror)
        return as_channels(rearrange(crops, "v t h w c -> (v t) h w c"), self.stack)[:, None]


@dataclass(frozen=True, kw_only=True)
class Volume(_Pictures):
    """The whole clip, brought to a fixed length by dropping or repeating frames."""

    kind: Literal["volume"] = "volume"
    frames: Count
    time_jitter: Share = 0.0

    def shape(self, content: str) -> tuple[int, ...]:
        return self.frames, self.size, self.size, PIXELS[content].channels

    def _resample(self, frames: Frames, rng: np.random.Generator | None = None) -> Pictures:
        return _Picked(frames, temporal.nearest(len(frames), self.frames, self.time_jitter, rng))

    def draft(self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator) -> np.ndarray:
        return self._random_crop(self._resample(frames, rng), content, mirror, rng)

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        return self._fixed_crops(self._resample(frames), content, mirror)


class _TrackDraft(NamedTuple):
    joints: joints.Joints
    mirror: bool
    dice: np.ndarray  # uniform in 0..1: three for time, four for `restyle` and six for `perturb`
    offsets: np.ndarray  # standard normal, for each coordinate of a pose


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
    bones: bool = False  # adds the direction of each bone; use it without centring

    def shape(self, content: str) -> tuple[int, ...]:
        return self.frames, 3 * (1 + self.bones) * len(LAYOUTS[content].joints)

    def draft(self, frames: Frames, content: str, mirror: bool, rng: np.random.Generator) -> _TrackDraft:
        clip = frames[:]
        return _TrackDraft(clip, mirror, rng.random(13), rng.standard_normal(clip.shape[1:], np.float32))

    def finish(self, drafts: Sequence[_TrackDraft], content: str) -> np.ndarray:
        layout = LAYOUTS[content]
        clips, mirrors, throws, offsets = zip(*drafts, strict=True)
        dice, lengths = 2 * np.array(throws) - 1, np.array([[len(clip)] for clip in clips])
        positions = temporal.positions(lengths, self.frames, self.time_jitter * dice[:, :3])
        tracks = joints.normalise(joints.interpolate(clips, positions), layout)
        tracks = joints.mirror(tracks, layout, np.array(mirrors))
        tracks = joints.restyle(
            tracks, self.centring, self.reach, dice[:, 3:7], self.offset * np.array(offsets)
        )
        tracks = joints.perturb(tracks, self.degrees, self.stretch, dice[:, 7:])
        if self.bones:
            tracks = np.concatenate([tracks, joints.bone_directions(tracks, layout)], axis=2)
        return rearrange(tracks, "b t j c -> b t (j c)")

    def views(self, frames: Frames, content: str, mirror: bool) -> np.ndarray:
        clip = frames[:]
        unchanged = _TrackDraft(clip, mirror, np.full(13, 0.5), np.zeros(clip.shape[1:], np.float32))
        return self.finish([unchanged], content)


Sampling = Snippets | Volume | Track
