"""Pictures of a dataset's clips: their original frames, or the modalities that were stored."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from gesture_jax.data.dataset import Dataset
from gesture_jax.data.records import Records
from gesture_jax.errors import UserError
from gesture_jax.formats.video import Video
from gesture_jax.modalities.target_person import EXTRACTION_SIDE
from gesture_jax.report.overlay import close_up, draw_on, locate, whole_frame
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Frames, Picture
from gesture_jax.transforms.temporal import nearest

MOMENTS = 5  # of each clip are shown
SIDE = 192  # of each picture of a wrong clip
STRIP_HEIGHT = 96
QUALITY = 70
MOST_RETRACKED = 20  # clips in which a few frames are not enough to find the performer, as after a fall


class View(NamedTuple):
    """A row of pictures of one clip, each a WebP file."""

    caption: str
    pictures: list[bytes]

    @classmethod
    def of(cls, caption: str, *pictures: Picture) -> View:
        images = (cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) for picture in pictures)
        options = [cv2.IMWRITE_WEBP_QUALITY, QUALITY]
        return cls(caption, [cv2.imencode(".webp", image, options)[1].tobytes() for image in images])


def _moments(frames: Frames) -> np.ndarray:
    return frames[nearest(len(frames), MOMENTS)]


class Gallery:
    def __init__(self, dataset: Dataset) -> None:
        self._inputs = {clip.id: clip.inputs for clip in dataset.clips}
        # A producer stores all its modalities, so a clip has a pose even if its stream reads only the parts.
        self._built = {name: built for built in dataset.built.values() for name in built.producer.modalities}
        self._content = {name: built.producer.modalities[name] for name, built in self._built.items()}
        self._joints = {name: each for name, each in self._content.items() if isinstance(each, Keypoints)}
        self._records = cache(lambda name: Records(self._built[name], name))
        self._dataset, self._retracked = dataset, 0

    def strip(self, clip_id: str) -> Picture:
        """The clip's clearest modality, as one small picture."""
        return np.hstack(list(self._draw(self._clearest(clip_id), clip_id, STRIP_HEIGHT)))

    def views(self, clip_id: str) -> list[View]:
        """The original frames with the joints on them, then any stored modality that they do not show."""
        joints = [name for name in self._stored(clip_id) if name in self._joints]
        views, unshown = [], list(dict.fromkeys([self._clearest(clip_id), *joints]))
        if source := self._inputs[clip_id].get("video"):
            try:
                video = source.read(EXTRACTION_SIDE)
            except UserError, OSError:
                views = [View("The recording can no longer be read.", [])]
            else:
                view, unshown = self._original(clip_id, video, joints)
                views = [view]
        return views + [View.of(f"The stored {name}", *self._draw(name, clip_id, SIDE)) for name in unshown]

    def _original(self, clip_id: str, video: Video, names: list[str]) -> tuple[View, list[str]]:
        """Close-ups and one whole frame, and those of the named modalities that could not all be drawn."""
        frames, skeletons, unplaced = _moments(video), [], []
        for name in names:
            producer, content, joints = (
                self._built[name].producer,
                self._joints[name],
                self._records(name)[clip_id],
            )
            points, tracked = locate(producer, _moments(joints), frames), ~content.empty(_moments(joints))
            can_retrack = producer.needs == "video" and len(joints) == len(video)
            if content.empty(points)[tracked].any() and can_retrack and self._retracked < MOST_RETRACKED:
                points = _moments(locate(producer, joints[:], video, whole=True))
                self._retracked += 1
            skeletons.append((points, content.skeleton))
            if content.empty(points)[tracked].any():
                unplaced.append(name)
        box, whole = close_up(frames, skeletons), whole_frame(frames)
        scene = [] if box == whole else [draw_on(frames, skeletons, whole, SIDE)[MOMENTS // 2]]
        return View.of("", *draw_on(frames, skeletons, box, SIDE), *scene), unplaced

    def _stored(self, clip_id: str) -> list[str]:
        entries = {name: built.entries.get(clip_id) for name, built in self._built.items()}
        return [name for name, entry in entries.items() if entry and not entry.skipped]

    def _clearest(self, clip_id: str) -> str:
        """Of the clip's modalities that a stream reads."""
        read = [name for name in self._stored(clip_id) if name in self._dataset.built]
        return max(read, key=lambda name: self._content[name].clarity)

    def _draw(self, name: str, clip_id: str, height: int) -> Video:
        return self._content[name].draw(_moments(self._records(name)[clip_id]), height)
