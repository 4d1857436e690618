"""Labels new clips with a saved model, through the code that built, sampled and scored its test clips."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
from scipy.special import softmax

from gesture_jax.errors import ClipError, UserError
from gesture_jax.evaluation.metrics import top_classes
from gesture_jax.evaluation.scoring import score_views
from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.inference.inputs import Recording, as_source
from gesture_jax.inference.live.annotation import Annotator
from gesture_jax.inference.live.footage import Footage, Timed, open_footage
from gesture_jax.inference.live.observers import Moment, observer_for
from gesture_jax.inference.live.rules import Rules
from gesture_jax.inference.live.spotting import Event, latency, spot
from gesture_jax.inference.saved_model import SavedModel, load_model
from gesture_jax.modalities.producer import Inputs
from gesture_jax.models.backend import portable
from gesture_jax.transforms.sampling import Frames, Track

log = logging.getLogger(__name__)

TOP = 5


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    top: list[tuple[str, float]]  # the five likeliest classes, with their probabilities
    absent: list[str]  # streams that had no input


class Recognizer:
    """Use it from one thread at a time."""

    def __init__(self, model: SavedModel, person_weights: str = "") -> None:
        self.manifest = model.manifest
        person = replace(self.manifest.modalities.person, weights=person_weights)
        self._modalities = replace(self.manifest.modalities, person=person)
        self._variables, self._fusion = jax.device_put(model.streams), model.fusion

    @classmethod
    def load(cls, folder: str | Path, person_weights: str = "") -> Recognizer:
        """Opens a work directory or its `model/`. `person_weights` is a folder with BlazePose's files."""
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
    ) -> Prediction:
        """Labels one clip from its files or arrays. Streams whose input is not given are left out."""
        given = {"video": video, "depth": depth, "skeleton": skeleton}
        return self.predict_inputs({kind: as_source(kind, x) for kind, x in given.items() if x is not None})

    def predict_inputs(self, inputs: Inputs, ready: Mapping[str, Frames] | None = None) -> Prediction:
        """Labels one clip from inputs as a dataset's builder gives them. `ready` modalities are not made."""
        frames, scores = dict(ready or {}), {}
        for name in self.streams_for(*inputs):
            modality = self.manifest.streams[name].modality
            if modality not in frames:
                producer = self._modalities.producer(modality)
                encoded = producer.encode(producer.load(inputs))
                frames |= {made: EncodedFrames(data, producer.codecs[made]) for made, data in encoded.items()}
            scores[name] = self._score(name, frames[modality])
        return self._fuse(scores)

    def watch(
        self, footage: Footage, rules: Rules | None = None, annotate: str | Path | None = None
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
                result = self.predict_inputs(*observer.clip(window))
            except ClipError:  # as when nobody is in view
                return None
            return None if result.label in quiet or result.confidence < rules.threshold else result.top[0]

        with ExitStack() as stack:
            frames: Iterator[Timed] = stack.enter_context(closing(open_footage(footage)))
            if annotator := annotate and Annotator(Path(annotate).expanduser(), latency(rules)):
                frames = stack.enter_context(closing(annotator)).record(frames)
            for event in spot(observer.moments(frames), observer.departure, classify, rules):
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

    def _score(self, name: str, frames: Frames) -> np.ndarray:
        model, sampler = self.manifest.classifier(name), self.manifest.sampler(name)
        # Joints are too little work to load the CPU's kernels for.
        with portable(portable.value or isinstance(sampler.sampling, Track)):
            outputs = score_views(model, sampler, self._variables[name], sampler.views(frames)[None])
        return np.asarray(outputs[self.manifest.streams[name].vote])[0]

    def _fuse(self, scores: Mapping[str, np.ndarray]) -> Prediction:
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
        return Prediction(*top[0], top, absent)
