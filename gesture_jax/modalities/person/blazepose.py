"""The default extractor: Google's BlazePose, with our own search, tracking and body parts."""

from functools import cache

import numpy as np

from gesture_jax.formats.video import Video
from gesture_jax.modalities.person.follower import Follower
from gesture_jax.modalities.person.joints import bridged, smoothed, stretches, to_h36m
from gesture_jax.modalities.person.networks import Detector, Landmarker
from gesture_jax.modalities.person.parts import label_parts
from gesture_jax.modalities.person.search import Search
from gesture_jax.modalities.person.sighting import HIPS
from gesture_jax.modalities.person.target import Target
from gesture_jax.modalities.person.tracking import Sightings, track_target
from gesture_jax.modalities.person.weights import DETECTOR, LANDMARKER, fetch_weights
from gesture_jax.transforms.joints import Joints


class BlazePose:
    """An Extractor. Instances share their process's interpreters, so call them from one thread at a time."""

    def __init__(self, weights: str = "", skip: bool = True) -> None:
        self.weights = weights
        self.skip = skip  # frames that differ little from the last one looked at

    def __call__(self, video: Video) -> Target:
        return to_target(self.track(video), *video.shape[:3])

    def track(self, video: Video) -> Sightings:
        """The target's 33 landmarks and mask in the frames where they are seen, not yet smoothed."""
        return track_target(video, Search(*pose_networks(self.weights)), skip=self.skip)

    def follower(self) -> Follower:
        """For frames that come one at a time."""
        return Follower(Search(*pose_networks(self.weights)))


@cache
def pose_networks(weights: str) -> tuple[Detector, Landmarker]:
    folder = fetch_weights(weights)
    return Detector(folder / DETECTOR), Landmarker(folder / LANDMARKER)


def to_target(track: Sightings, length: int, height: int, width: int) -> Target:
    """Bridges the track's short gaps, smooths its joints and labels its body parts."""
    target = Target(
        parts=np.zeros((length, height, width), np.uint8),
        pose=np.zeros((length, 17, 3), np.float32),
        pixels=np.zeros((length, 17, 2), np.float32),
        found=np.zeros(length, bool),
    )
    for seen in stretches(np.array(sorted(track))):
        frames = np.arange(seen[0], seen[-1] + 1)
        pixels = bridged(seen, np.stack([track[frame].pixels for frame in seen]))
        world = bridged(seen, np.stack([track[frame].world for frame in seen]))
        target.found[frames] = True
        target.pixels[frames] = smoothed(to_h36m(pixels))
        target.pose[frames] = _pose(world)
        # Parts follow the unsmoothed landmarks, which match their frame. A gap borrows the nearest mask.
        for frame, in_picture, in_world in zip(frames, pixels, world, strict=True):
            nearest = track[seen[np.abs(seen - frame).argmin()]]
            mask = nearest.mask(height, width, shift=(in_picture - nearest.pixels).mean(axis=0))
            target.parts[frame] = label_parts(mask, in_picture, in_world)
    return target


def to_pose(track: Sightings, length: int | None = None, *, keep_gaps: bool = False) -> Joints:
    """The `pose` modality alone, without the cost of the body parts.

    With `keep_gaps` it has all of the clip's `length` frames, and is NaN where the target is not seen.
    """
    if keep_gaps and length is None:
        raise TypeError("keep_gaps needs the clip's length")
    pose = np.full((length or max(track) + 1, 17, 3), np.nan, np.float32)
    for seen in stretches(np.array(sorted(track))):
        pose[seen[0] : seen[-1] + 1] = _pose(bridged(seen, np.stack([track[frame].world for frame in seen])))
    return pose if keep_gaps else pose[~np.isnan(pose[:, 0, 0])]


def _pose(world: Joints) -> Joints:
    return smoothed(to_h36m(world - world[:, HIPS].mean(axis=1, keepdims=True)))
