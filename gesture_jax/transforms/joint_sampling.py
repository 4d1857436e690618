"""The ways in which joints become network input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Interval
from einops import rearrange

from gesture_jax.runtime.limits import Amount, Count, Share
from gesture_jax.transforms import joints, temporal
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Frames
from gesture_jax.transforms.sampler import Sampling


class _TrackDraft(NamedTuple):
    joints: joints.Joints
    mirror: bool
    noise: np.ndarray  # uniform in 0..1: three for time, four for `restyle` and six for `perturb`
    offsets: np.ndarray  # standard normal, for each coordinate of a pose


@dataclass(frozen=True, kw_only=True)
class Track(Sampling):
    """The joints' coordinates over the whole clip, interpolated to a fixed length."""

    reads = Keypoints
    light = True

    kind: Literal["track"] = "track"
    frames: Count
    time_jitter: Share = 0.0
    degrees: Annotated[float, Interval(ge=0, le=180)] = 0.0
    stretch: Share = 0.0
    reach: Share = 0.0
    offset: Amount = 0.0  # in mean bone lengths
    centring: Share = 0.0  # how much of the clip's mean pose is taken away, so that movement outweighs build

    def shape(self, content: Keypoints) -> tuple[int, ...]:
        return self.frames, 3 * len(content.skeleton.joints)

    def draft(
        self, frames: Frames, content: Keypoints, mirror: bool, rng: np.random.Generator
    ) -> _TrackDraft:
        clip = joints.fill_gaps(content.read(frames)[..., :3])
        return _TrackDraft(clip, mirror, rng.random(13), rng.standard_normal(clip.shape[1:], np.float32))

    def finish(self, drafts: Sequence[_TrackDraft], content: Keypoints) -> np.ndarray:
        clips, mirrors, throws, offsets = zip(*drafts, strict=True)
        layout, chosen = content.skeleton, np.array(mirrors, bool)
        noise, lengths = 2 * np.array(throws) - 1, np.array([[len(clip)] for clip in clips])
        positions = temporal.positions(lengths, self.frames, self.time_jitter * noise[:, :3])
        tracks = joints.normalise(joints.interpolate(clips, positions), layout)
        tracks[chosen] = joints.mirror(tracks[chosen], layout)
        tracks = joints.restyle(
            tracks,
            self.centring,
            self.reach,
            noise[:, 3:7],
            self.offset * np.array(offsets) * (np.arange(3) < layout.axes).astype(np.float32),
        )
        tracks = joints.perturb(tracks, self.degrees, self.stretch, noise[:, 7:], layout.axes)
        return rearrange(tracks, "b t j c -> b t (j c)")

    def views(self, frames: Frames, content: Keypoints, mirror: bool) -> np.ndarray:
        clip = joints.fill_gaps(content.read(frames)[..., :3])
        unchanged = _TrackDraft(clip, mirror, np.full(13, 0.5), np.zeros(clip.shape[1:], np.float32))
        return self.finish([unchanged], content)


class _MotionDraft(NamedTuple):
    joints: np.ndarray
    mirror: bool
    noise: np.ndarray  # uniform in -1..1: three for time, four for reach, six for `perturb`, one for offsets
    offsets: np.ndarray  # standard normal: for each joint, its tree, its bone, and then each frame


@dataclass(frozen=True, kw_only=True)
class Motion(Track):
    """As `Track`, for joints that may be missing and skeletons of several trees, as hands beside a body are.

    Each joint has x, y and z, then how well it is seen. All four are zero where it is not.
    """

    kind: Literal["motion"] = "motion"  # type: ignore[assignment]
    shift: Amount = 0.0  # moves each further tree as a whole, in mean bone lengths
    limb: Share = 0.0  # the deviation of each bone's length
    jitter: Amount = 0.0  # noise in each frame, in mean bone lengths
    test_views: Count = 1  # all but the first are varied half as much as in training

    def shape(self, content: Keypoints) -> tuple[int, ...]:
        return self.frames, len(content.skeleton.joints), 4

    def views_shape(self, content: Keypoints) -> tuple[int, ...]:
        return self.test_views, *self.shape(content)

    def draft(self, frames: Frames, content: Keypoints, mirror: bool, rng: np.random.Generator) -> Any:
        clip = joints.bridge(content.read(frames))
        return _MotionDraft(
            clip,
            mirror,
            rng.uniform(-1, 1, 14),
            rng.standard_normal((3 + self.frames, clip.shape[1], 3), np.float32),
        )

    def views(self, frames: Frames, content: Keypoints, mirror: bool) -> np.ndarray:
        rng, drafts = np.random.default_rng(0), []
        for amount in [0.0] + [0.5] * (self.test_views - 1):
            draft = self.draft(frames, content, mirror, rng)
            drafts.append(draft._replace(noise=amount * draft.noise, offsets=amount * draft.offsets))
        return self.finish(drafts, content)

    def finish(self, drafts: Sequence[Any], content: Keypoints) -> np.ndarray:
        clips, mirrors, noises, offsets = zip(*drafts, strict=True)
        layout, noise, normal = content.skeleton, np.array(noises, np.float32), np.array(offsets)
        lengths, chosen = np.array([[len(clip)] for clip in clips]), np.array(mirrors, bool)
        tracks = joints.interpolate(
            clips, temporal.positions(lengths, self.frames, self.time_jitter * noise[:, :3])
        )
        tracks[chosen] = content.mirror(tracks[chosen])
        seen = np.isfinite(tracks[..., :1]).astype(np.float32)
        if layout.confidence:
            seen *= np.nan_to_num(tracks[..., 3:]).clip(0, 1)
        places, pose, sizes = joints.normalise_trees(
            np.nan_to_num(tracks[..., :3]) * (seen > 0), seen[..., 0] > 0, layout
        )
        roots, several = np.array(layout.roots), len(set(layout.roots)) > 1
        gain = (1 + self.reach * noise[:, 3:6]) * np.exp(self.reach * noise[:, 6:7]) - 1
        movement = places - pose
        places += (movement.take(roots, axis=2) if several else movement) * gain[:, None, None]
        places = joints.lengthen(places, seen[..., 0] > 0, self.limb * normal[:, 2, :, 0], layout)
        # From no offsets to twice as large, so that a network learns held poses and also to do without.
        moved = (
            self.offset * (1 + noise[:, 13, None, None, None]) * normal[:, :1] + self.jitter * normal[:, 3:]
        )
        moved = moved * sizes[:, None, :, None] + several * self.shift * normal[:, 1:2, roots]
        places += moved * (np.arange(3) < layout.axes) - self.centring * pose
        places = joints.perturb(places, self.degrees, self.stretch, noise[:, 7:13], layout.axes)
        return np.concatenate([places * (seen > 0), seen], axis=-1)
