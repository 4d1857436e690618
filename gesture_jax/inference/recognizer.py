"""Labels new clips with a saved model, through the code that built, sampled and scored its test clips."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.special import softmax

from gesture_jax.errors import ClipError, UserError, shows_nobody
from gesture_jax.evaluation.metrics import top_classes
from gesture_jax.evaluation.scoring import score_views
from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.inference.inputs import Recording, as_inputs
from gesture_jax.inference.live.annotation import Annotator
from gesture_jax.inference.live.footage import Footage, Timed, open_footage
from gesture_jax.inference.live.observers import Moment, observer_for
from gesture_jax.inference.live.rules import Rules
from gesture_jax.inference.live.spotting import Event, latency, spot
from gesture_jax.inference.saved_model import SavedModel, load_model
from gesture_jax.modalities.producer import Inputs
from gesture_jax.models.backend import portable
from gesture_jax.recipes.plugins import register
from gesture_jax.transforms.sampling import Frames

log = logging.getLogger(__name__)

TOP = 5
BATCH = 16  # clips that `predict_many` scores at once


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    top: list[tuple[str, float]]  # the five likeliest classes, with their probabilities
    absent: list[str]  # streams that had no input, or whose producer found nobody
    tracked: float | None = None  # the share of the frames that had the performer, if a stream follows one


@dataclass(frozen=True)
class _Prepared:
    views: dict[str, np.ndarray]  # by stream
    tracked: float | None


class Recognizer:
    """Use it from one thread at a time."""

    def __init__(self, model: SavedModel, person_weights: str = "") -> None:
        self.manifest = model.manifest
        self._modalities = self.manifest.producers.with_weights(person_weights)
        self._variables, self._fusion = jax.device_put(model.streams), model.fusion

    @classmethod
    def load(cls, folder: str | Path, person_weights: str = "", objects: Iterable[Any] = ()) -> Recognizer:
        """Opens a work directory or its `model/`.

        `person_weights` is a folder with MediaPipe's networks. `objects` are the networks and producers
        of your own that the model names.
        """
        for each in objects:
            register(each)
        return cls(load_model(folder), person_weights)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    def predict(
        self,
        video: Recording | None = None,
        *,
        depth: Recording | None = None,
        skeleton: Recording | None = None,
        mirrored: bool = False,
    ) -> Prediction:
        """Labels one clip from its files or arrays. Streams whose input is not given are left out.

        `mirrored` says that the camera shows a mirror image, where the training clips did not.
        """
        return self.predict_inputs(as_inputs(video=video, depth=depth, skeleton=skeleton), mirrored=mirrored)

    def predict_many(
        self,
        video: Sequence[Recording] = (),
        *,
        depth: Sequence[Recording] = (),
        skeleton: Sequence[Recording] = (),
        mirrored: bool = False,
    ) -> list[Prediction]:
        """As `predict`, from a list of each kind of recording. The networks take many clips at a time."""
        given = {"video": video, "depth": depth, "skeleton": skeleton}
        given = {kind: recordings for kind, recordings in given.items() if len(recordings)}
        if any(isinstance(each, str) for each in given.values()) or len(set(map(len, given.values()))) > 1:
            raise UserError("Give a list for each kind of recording, all of the same length.")

        def prepare(number: int, *recordings: Recording) -> _Prepared:
            try:
                return self._prepare(as_inputs(**dict(zip(given, recordings, strict=True))), {}, mirrored)
            except ClipError as error:
                raise ClipError(f"clip {number}: {error}") from error

        clips = (prepare(number, *row) for number, row in enumerate(zip(*given.values(), strict=True)))
        return [result for some in batched(clips, BATCH, strict=False) for result in self._label(some, BATCH)]

    def predict_inputs(
        self, inputs: Inputs, ready: Mapping[str, Frames] | None = None, mirrored: bool = False
    ) -> Prediction:
        """Labels one clip from inputs as a dataset's builder gives them. `ready` modalities are not made."""
        return self._label([self._prepare(inputs, ready or {}, mirrored)], 1)[0]

    def embed(
        self,
        video: Recording | None = None,
        *,
        depth: Recording | None = None,
        skeleton: Recording | None = None,
    ) -> np.ndarray:
        """A vector of length one, which is alike for clips of one gesture, also of one never trained on.

        It joins the features of the streams that these kinds of input feed.
        """
        inputs = as_inputs(video=video, depth=depth, skeleton=skeleton)
        views, parts = self._prepare(inputs, {}, False).views, []
        for name in self.streams_for(*inputs):
            blank = np.zeros(
                self.manifest.sampler(name).views_shape, self.manifest.streams[name].sampling.dtype
            )
            features = self._score(name, views.get(name, blank)[None])["features"][0]
            parts.append(_unit(features) * (name in views))
        return _unit(np.concatenate(parts))

    def watch(
        self,
        footage: Footage,
        rules: Rules | None = None,
        annotate: str | Path | None = None,
        mirrored: bool = False,
    ) -> Iterator[Event]:
        """Yields each gesture soon after it ends.

        `footage` is a video file, a camera's number, or pairs of a time in seconds and an RGB frame.
        `annotate` names a new video, to be written with the labels drawn in.
        """
        rules = rules or Rules()
        quiet, names = rules.quiet_classes(self.classes), self.streams_for("video")
        if absent := [name for name in self.manifest.streams if name not in names]:
            log.warning("A video gives no input for %s; using the other streams", ", ".join(absent))
        observer = observer_for({self.manifest.streams[name].modality for name in names}, self._modalities)

        def classify(window: Sequence[Moment]) -> tuple[str, float] | None:
            try:
                result = self.predict_inputs(*observer.clip(window), mirrored)
            except ClipError:  # as when nobody is in view
                return None
            return None if result.label in quiet or result.confidence < rules.threshold else result.top[0]

        def noting(moments: Iterable[Moment]) -> Iterator[Moment]:
            seen = False
            for moment in moments:
                seen |= moment.posture is not None
                yield moment
            if not seen:
                log.warning("Nobody was found in the footage, so it has no events.")

        with ExitStack() as stack:
            frames: Iterator[Timed] = stack.enter_context(closing(open_footage(footage)))
            if annotator := annotate and Annotator(Path(annotate).expanduser(), latency(rules)):
                frames = stack.enter_context(closing(annotator)).record(frames)
            for event in spot(noting(observer.moments(frames)), observer.departure, classify, rules):
                if annotator:
                    annotator.add(event)
                yield event

    def streams_for(self, *kinds: str) -> list[str]:
        """The streams that these kinds of input feed, of which there must be one."""
        needs = {name: self.manifest.needs(name) for name in self.manifest.streams}
        if names := [name for name in needs if needs[name] in kinds]:
            return names
        wanted = " or ".join(sorted(set(needs.values())))
        raise UserError(f"This model's streams are {', '.join(needs)}. Give it {wanted} input.")

    def _prepare(self, inputs: Inputs, ready: Mapping[str, Frames], mirrored: bool) -> _Prepared:
        """A producer that finds nobody leaves the clip to the streams of the others."""
        streams = {name: self.manifest.streams[name].modality for name in self.streams_for(*inputs)}
        frames, shares, errors = dict(ready), [], []
        for producer in self._modalities.making(set(streams.values()) - set(ready)).values():
            try:
                encoded = producer.encode(producer.load(inputs))
                made = {name: EncodedFrames(data, producer.codecs[name]) for name, data in encoded.items()}
                producer.check_new(made)
            except ClipError as error:
                if not shows_nobody(str(error)):
                    raise
                errors.append(error)
                continue
            frames |= made
            shares.append(producer.tracked(encoded))
        views = {
            name: self.manifest.sampler(name).views(frames[modality], mirrored)
            for name, modality in streams.items()
            if modality in frames
        }
        if not views:
            raise errors[0]
        return _Prepared(views, max((share for share in shares if share is not None), default=None))

    def _score(self, name: str, views: np.ndarray) -> dict[str, np.ndarray]:
        model, sampler = self.manifest.classifier(name), self.manifest.sampler(name)
        with portable(portable.value or sampler.sampling.light):
            return jax.device_get(score_views(model, sampler, self._variables[name], views))

    def _label(self, clips: Sequence[_Prepared], batch_size: int) -> list[Prediction]:
        scores: list[dict[str, np.ndarray]] = [{} for _ in clips]
        for name, stream in self.manifest.streams.items():
            rows = [row for row, clip in enumerate(clips) if name in clip.views]
            for some in batched(rows, size := batch_size if stream.sampling.light else 1, strict=False):
                views = np.stack([clips[row].views[name] for row in np.resize(some, size)])
                for row, score in zip(some, self._score(name, views)[stream.vote], strict=False):
                    scores[row][name] = score
        return [self._fuse(each, clip.tracked) for each, clip in zip(scores, clips, strict=True)]

    def _fuse(self, scores: Mapping[str, np.ndarray], tracked: float | None) -> Prediction:
        manifest = self.manifest
        absent = [name for name in manifest.streams if name not in scores]
        if absent:  # the fitted fusion expects every stream; average the others, each calibrated alone
            calibrated = [score * manifest.sharpness[name] for name, score in scores.items()]
            logits = np.average(calibrated, 0, [manifest.streams[name].weight for name in scores])
        else:
            logits = self._fusion(np.stack(list(scores.values()))[None])[0]
        if not np.isfinite(logits).all():
            raise UserError("The model's scores are not finite: its weights or settings are damaged.")
        probabilities = softmax(logits)
        top = [(self.classes[i], float(probabilities[i])) for i in top_classes(logits[None], TOP)[0]]
        return Prediction(*top[0], top, absent, tracked)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.linalg.norm(vector), 1e-12)
