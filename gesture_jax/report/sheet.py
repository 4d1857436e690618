"""A contact sheet of one clip's modalities, as a picture or a film."""

import logging
from pathlib import Path

import av
import cv2
import numpy as np

from gesture_jax.errors import ClipError, UserError
from gesture_jax.formats.readers import READERS
from gesture_jax.formats.video import Video
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.hands.producer import HANDS, HOLISTIC, in_picture
from gesture_jax.modalities.person.target import person_modalities
from gesture_jax.modalities.producer import Inputs, Source
from gesture_jax.modalities.target_person import EXTRACTION_SIDE, Person
from gesture_jax.report.overlay import MARGIN, Points, close_up, draw_on
from gesture_jax.runtime.paths import atomic
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.keypoints import draw_skeleton
from gesture_jax.transforms.modality import Picture
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.spatial import Box
from gesture_jax.transforms.temporal import nearest

log = logging.getLogger(__name__)

HEIGHT = 160  # of each panel
TITLE_HEIGHT = 24
MOMENTS = 8
FPS = 15

Panels = dict[str, Video]  # all of one length


def _person_panels(person: Person, inputs: Inputs) -> Panels:
    """Black while the target is away."""
    video, target = person.extract(person.load(inputs))
    panels = {"rgb": Pixels().draw(video, HEIGHT)}
    for frame in np.flatnonzero(target.found):
        draw_skeleton(panels["rgb"][frame], target.pixels[frame] * HEIGHT / video.shape[1], LAYOUTS["h36m"])
    made = person_modalities(video, target, HEIGHT, keep_gaps=True)
    return panels | {name: person.modalities[name].draw(frames, HEIGHT) for name, frames in made.items()}


def _hand_close_ups(video: Video, points: Points, hand: str) -> Video:
    """Small squares that follow one hand, and are black while it is not seen."""
    joints = [place for place, name in enumerate(HOLISTIC.joints) if name in HANDS.joints and hand in name]
    low, high = points[:, joints].min(axis=1), points[:, joints].max(axis=1)
    pictures = np.zeros((len(video), HEIGHT // 2, HEIGHT // 2, 3), np.uint8)
    for frame in np.flatnonzero(np.isfinite(low[:, 0])):
        side = int(MARGIN * np.nanmax(high - low)) + 2
        left, top = (((low + high)[frame] / 2).clip(0, video.shape[2:0:-1]) - side / 2).astype(int).tolist()
        alone = np.full_like(points[[frame]], np.nan)
        alone[:, joints] = points[frame, joints]
        pictures[frame] = draw_on(
            video[[frame]], [(alone, HOLISTIC)], Box(top, left, side, side), HEIGHT // 2
        )[0]
    return pictures


def _hands_panel(modalities: Modalities, inputs: Inputs) -> Video:
    """The landmarks on the part of the picture in which they move, beside a close-up of each hand."""
    video, points = inputs["video"].read(EXTRACTION_SIDE), in_picture(modalities.hands.load(inputs))[..., :2]
    skeletons = [(points, HOLISTIC)]
    overview = draw_on(video, skeletons, close_up(video, skeletons), HEIGHT)
    hands = np.concatenate([_hand_close_ups(video, points, hand) for hand in ("right", "left")], axis=1)
    return np.concatenate([Pixels().draw(overview, HEIGHT), hands], axis=2)


def draw_panels(clip: Path, depth: Path | None, person_weights: str, extractor: str = "") -> Panels:
    paths = {"video": clip, "depth": depth}
    inputs = {name: Source.file(path, READERS[name]) for name, path in paths.items() if path}
    modalities = Modalities(person=Person(extractor=extractor)).complete().with_weights(person_weights)
    panels = {}
    for name in ("rgb", "flow", "saliency", "depth"):
        if (producer := modalities.producer(name)).needs in inputs:
            panels[name] = producer.modalities[name].draw(
                producer.compute(producer.load(inputs))[name], HEIGHT
            )
    try:
        panels |= _person_panels(modalities.person, inputs)
    except ClipError as error:
        log.warning("%s has no person, parts or pose: %s", clip.name, error)
    try:
        panels["hands"] = _hands_panel(modalities, inputs)
    except UserError as error:  # also where a folder of weights holds only the body's networks
        log.warning("%s has no hands: %s", clip.name, error)
    return {name: _retime(frames, len(panels["rgb"])) for name, frames in panels.items()}


def _retime(frames: Video, count: int) -> Video:
    return frames[nearest(len(frames), count)]


def _titles(panels: Panels) -> Picture:
    bars = [np.full((TITLE_HEIGHT, frames.shape[2], 3), 40, np.uint8) for frames in panels.values()]
    for name, bar in zip(panels, bars, strict=True):
        cv2.putText(bar, name, (6, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
    return np.hstack(bars)


def write_picture(path: Path, panels: Panels) -> None:
    """A column for each modality, and a row for each of a few moments."""
    columns = [np.vstack(list(_retime(frames, min(MOMENTS, len(frames))))) for frames in panels.values()]
    sheet = cv2.cvtColor(np.vstack([_titles(panels), np.hstack(columns)]), cv2.COLOR_RGB2BGR)
    with atomic(path) as partial:
        partial.write_bytes(cv2.imencode(".png", sheet)[1].tobytes())


def write_film(path: Path, panels: Panels) -> None:
    titles = _titles(panels)
    with atomic(path) as partial, av.open(str(partial.absolute()), "w") as container:
        width = titles.shape[1] // 2 * 2  # H.264 needs even sides
        stream = container.add_stream("h264", FPS, width=width, height=TITLE_HEIGHT + HEIGHT)
        for row in zip(*panels.values(), strict=True):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.vstack([titles, np.hstack(row)]))))
        container.mux(stream.encode())
