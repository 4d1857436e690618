"""Joints that a sensor or a tracker has found: any number, in 2D or 3D, of one person or several."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from einops import rearrange
from jaxtyping import Float

from gesture_jax.errors import ClipError
from gesture_jax.formats.readers import at_rate, read_skeleton
from gesture_jax.formats.timing import FPS
from gesture_jax.modalities.producer import Inputs, Producer
from gesture_jax.runtime.limits import Positive
from gesture_jax.transforms.anatomy import Upright, infer_layout
from gesture_jax.transforms.body import LAYOUTS
from gesture_jax.transforms.joints import Joints
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.layout import MOST_JOINTS, Layout

AUTO = "auto"
NO_BODY = "its skeleton has no body in any frame"
LEAST_SEEN = 1 / 3  # of a body's joints, from its first frame to its last
MOST_PEOPLE = 2  # that are kept, unless the layout asks for more
SAMPLE = 256  # clips, at most, from which the form of a dataset's skeletons is learnt

People = Float[np.ndarray, "people time joints values"]


def _as_people(recording: np.ndarray) -> People:
    if recording.ndim not in (3, 4) or not 2 <= recording.shape[-1] <= 4:
        raise ClipError(
            f"its skeleton has shape {recording.shape}. Give (time, joints, values) or (people, time, "
            "joints, values), where the values are x, y, perhaps z, and perhaps a confidence"
        )
    if not recording.size:
        raise ClipError(NO_BODY)
    if recording.shape[-2] > MOST_JOINTS:
        raise ClipError(f"its skeleton has over {MOST_JOINTS} joints")
    return np.array(recording, np.float32, ndmin=4)


def _form(people: People) -> tuple[int, bool]:
    """The number of axes, and whether a confidence follows. Beside pixels, a small third value is one."""
    if people.shape[-1] != 3:
        return (2, False) if people.shape[-1] == 2 else (3, True)
    values = np.nan_to_num(people, posinf=0, neginf=0)
    in_pixels, third = np.ptp(values[..., :2]) > 20, values[..., 2]
    return (2, True) if in_pixels and third.min() >= 0 and third.max() <= 2 else (3, False)


def _in_words(joints: int, axes: int, confidence: bool) -> str:
    return f"{joints} joints in {axes}D" + " with a confidence" * confidence


def _marked(people: People, axes: int) -> People:
    """With three axes, and NaN for the joints that are not finite, have no confidence, or are all zero."""
    zero = ~people[..., :axes].any(axis=-1)
    always = zero.all(axis=1, keepdims=True)
    origin = always & (always.sum(axis=-1, keepdims=True) == 1) & ~zero.all(axis=-1, keepdims=True)
    lost = ~np.isfinite(people).all(axis=-1) | zero & ~origin | (people[..., axes:] <= 0).any(axis=-1)
    return np.where(lost[..., None], np.nan, people if axes == 3 else np.insert(people, 2, 0, axis=-1))


@dataclass(frozen=True)
class Skeleton(Producer):
    name = "skeleton"
    needs = "skeleton"

    layout: str | Layout = AUTO  # a layout, its name or a JSON file; by default it is learnt from the clips
    fps: Positive = field(default=FPS, compare=False)  # the clock by which a start and an end cut a file
    upright: Upright | None = field(default=None, compare=False)  # learnt from the clips

    def __post_init__(self) -> None:
        if isinstance(self.layout, str) and self.layout.lower().endswith(".json"):
            object.__setattr__(self, "layout", Layout.read(Path(self.layout).expanduser()))
        elif isinstance(self.layout, str) and self.layout not in (AUTO, *LAYOUTS.built_in):
            object.__setattr__(self, "layout", LAYOUTS[self.layout])  # workers and models lack the name
        joints = len(self.joints.joints)
        if self.upright and not (0 <= self.upright.start < joints and 0 <= self.upright.end < joints):
            raise ValueError("upright names a joint that the layout lacks")

    @property
    def joints(self) -> Layout:
        if isinstance(self.layout, Layout):
            return self.layout
        return LAYOUTS["h36m" if self.layout == AUTO else self.layout]

    @property
    def modalities(self) -> Mapping[str, Keypoints]:  # type: ignore[override]
        return {"skeleton": Keypoints(self.joints)}

    @property
    def settings(self) -> dict[str, Any]:
        layout = self.joints.name if isinstance(self.layout, str) else asdict(self.layout)
        return {"layout": layout} | ({} if self.fps == FPS else {"fps": self.fps})

    def fitted(self, clips: Sequence[Inputs]) -> Self:
        """Takes the commonest form among the clips. Without a layout, it infers one."""
        sample = []
        for inputs in clips[:: 1 + len(clips) // SAMPLE]:
            with suppress(ClipError):  # the build says what is wrong
                sample.append(self.load(inputs))
        forms = [(people.shape[2], *_form(people)) for people in sample]
        if not forms:
            return self
        count, axes, confidence = form = Counter(forms).most_common(1)[0][0]
        layout = self.joints
        if (layout.axes, layout.confidence) != (3, False) and count == len(layout.joints):
            axes, confidence = layout.axes, layout.confidence  # the layout says so itself
        alike = [_marked(each, axes) for each, other in zip(sample, forms, strict=True) if other == form]
        first = [people[0, ..., :3] for people in alike if np.isfinite(people[0]).any()]
        if self.layout == AUTO and form != (len(layout.joints), 3, False) and first:
            layout = infer_layout(first)
        if count != len(layout.joints) or not first:
            return self
        most = max(int(np.isfinite(people).any(axis=(1, 2, 3)).sum()) for people in alike)
        layout = replace(
            layout, axes=axes, confidence=confidence, people=max(layout.people, min(most, MOST_PEOPLE))
        )
        named = layout.name if layout.name in LAYOUTS.built_in and LAYOUTS[layout.name] == layout else layout
        return replace(self, layout=named, upright=Upright.find(first, layout))

    def load(self, inputs: Inputs) -> People:
        read = at_rate(inputs["skeleton"].read, self.fps)
        is_file = isinstance(read, partial) and read.func is read_skeleton
        return _as_people(read(both_actors=True) if is_file else read())

    def compute(self, loaded: People) -> dict[str, np.ndarray]:
        layout = self.joints
        self._check_form(loaded)
        people = _marked(loaded, layout.axes)
        people = people[np.isfinite(people).any(axis=(1, 2, 3))][: layout.people]
        if not people.size:
            raise ClipError(NO_BODY)
        seen = np.isfinite(people[0, ..., 0])
        first, last = np.flatnonzero(seen.any(axis=1))[[0, -1]]
        if (share := seen[first : last + 1, seen.any(axis=0)].mean()) < LEAST_SEEN:
            raise ClipError(f"{1 - share:.0%} of its skeleton's joint positions are missing")
        absent = np.full((layout.people - len(people), *people.shape[1:]), np.nan, np.float32)
        return {"skeleton": rearrange(np.concatenate([people, absent]), "p t j v -> t (p j) v")}

    def check_new(self, frames: Mapping[str, Joints]) -> None:
        if self.upright and (off := self.upright.degrees_off(frames["skeleton"][:])) > self.upright.limit:
            raise ClipError(
                f"its skeleton is turned by {off:.0f} degrees or more from those that the model learnt on. "
                "Give it the same up axis as they had"
            )

    def _check_form(self, people: People) -> None:
        layout = self.joints
        wanted, found = (
            (len(layout.joints), layout.axes, layout.confidence),
            (people.shape[2], *_form(people)),
        )
        # Values between 0 and 1 pass for 3D, and may as well be places in a picture with a confidence.
        either = (
            wanted[1:] == (2, True) and found[1:] == (3, False) and np.nanmax(np.abs(people[..., 2])) <= 2
        )
        if found != wanted and not (either and found[0] == wanted[0] and np.nanmin(people[..., 2]) >= 0):
            choices = ", ".join(f"{name} ({len(each.joints)})" for name, each in LAYOUTS.items())
            hint = f". config.modalities.skeleton.layout names the joints: {choices}"
            raise ClipError(
                f"its skeleton has {_in_words(*found)}, not {_in_words(*wanted)}"
                + hint * (found[0] != wanted[0])
            )
