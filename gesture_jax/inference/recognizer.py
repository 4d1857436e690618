"""Labels new clips with a saved model, through the code that built, sampled and scored its test clips."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
from scipy.special import softmax

from gesture_jax.errors import ClipError
from gesture_jax.evaluation.fusion import Fusion
from gesture_jax.evaluation.metrics import top_classes
from gesture_jax.evaluation.scoring import score_views
from gesture_jax.formats.encoding import EncodedFrames
from gesture_jax.formats.matlab import read_frames
from gesture_jax.formats.video import read_video
from gesture_jax.inference.saved_model import find_model, load_manifest, load_weights
from gesture_jax.modalities.producer import Inputs, Source

READERS = {
    "video": read_video,
    "depth": partial(read_frames, key="d_depth"),
    "skeleton": partial(read_frames, key="d_skel"),
}


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    top: list[tuple[str, float]]  # the five likeliest classes, with their probabilities
    absent: list[str]  # streams that had no input


class Recognizer:
    def __init__(self, folder: Path, person_weights: str) -> None:
        self.manifest = manifest = load_manifest(folder)
        person = replace(manifest.modalities.person, weights=person_weights)
        self._modalities = replace(manifest.modalities, person=person)
        self._variables, fusion = jax.device_put(load_weights(folder, manifest))
        self._fusion = Fusion(manifest.fusion, manifest.members, fusion)

    @classmethod
    def load(cls, folder: str | Path, person_weights: str = "") -> "Recognizer":
        """Opens a work directory or its `model/`. `person_weights` is a folder with BlazePose's files."""
        return cls(find_model(Path(folder).expanduser()), person_weights)

    def predict(
        self,
        video: str | Path | None = None,
        *,
        depth: str | Path | None = None,
        skeleton: str | Path | None = None,
    ) -> Prediction:
        """Labels one clip from its files. Streams whose file is not given are left out."""
        paths = {"video": video, "depth": depth, "skeleton": skeleton}
        return self.predict_inputs(
            {name: Source.file(Path(path), READERS[name]) for name, path in paths.items() if path}
        )

    def predict_inputs(self, inputs: Inputs) -> Prediction:
        """Labels one clip from inputs as a dataset's builder gives them."""
        manifest = self.manifest
        scores = self._stream_scores(inputs)
        absent = [name for name in manifest.streams if name not in scores]
        if absent:  # the fitted fusion expects every stream; average the others, each calibrated alone
            calibrated = [score * manifest.sharpness[name] for name, score in scores.items()]
            logits = np.average(calibrated, 0, [manifest.streams[name].weight for name in scores])
        else:
            logits = self._fusion(np.stack(list(scores.values()))[None])[0]
        probabilities = softmax(logits)
        top = [(manifest.classes[i], float(probabilities[i])) for i in top_classes(logits[None], 5)[0]]
        return Prediction(*top[0], top, absent)

    def _stream_scores(self, inputs: Inputs) -> dict[str, np.ndarray]:
        manifest = self.manifest
        producers = {name: self._modalities.producer(s.modality) for name, s in manifest.streams.items()}
        encoded: dict[str, list[bytes]] = {}
        scores = {}
        for name, stream in manifest.streams.items():
            producer = producers[name]
            if producer.needs not in inputs:
                continue
            if stream.modality not in encoded:
                encoded |= producer.encode(producer.load(inputs))
            frames = EncodedFrames(encoded[stream.modality], producer.codecs[stream.modality])
            sampler = stream.sampler(self._modalities, manifest.classes, manifest.mirrored)
            model = stream.classifier(len(manifest.classes), manifest.dtype)
            outputs = score_views(model, sampler, self._variables[name], sampler.views(frames)[None])
            scores[name] = np.asarray(outputs[stream.vote][0])
        if not scores:
            needs = " or ".join(sorted({producer.needs for producer in producers.values()}))
            raise ClipError(f"this model needs a {needs} file")
        return scores
