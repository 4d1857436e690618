"""The files through which plain TFDS reads a build. They follow from its shards and its clips' labels.

The build's own folder gives encoded frames. A folder inside it for each modality describes the same records
with a feature that decodes them. Labels and subjects are TFDS metadata, so changing them rewrites no record.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow_datasets as tfds
from google.protobuf.json_format import MessageToDict

from gesture_jax.data.clip import Clip
from gesture_jax.data.shards import FEATURES, Shard, Stored
from gesture_jax.errors import ClipError
from gesture_jax.formats.encoding import Codec
from gesture_jax.runtime import paths

MARKER = "dataset_info.json"  # written last


class CodeInfo(tfds.core.DatasetInfo):
    """Takes nothing from stored files, so that damaged ones are simply written again."""

    def read_from_directory(self, dataset_info_dir: Any) -> None:
        pass


def _frame_feature(codec: Codec, frame: bytes) -> tfds.features.FeatureConnector:
    if codec.raw:
        values = codec.decode(frame)
        return tfds.features.Tensor(shape=values.shape, dtype=values.dtype, encoding="bytes")
    image = cv2.imdecode(np.frombuffer(frame, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:  # a codec that TFDS does not know
        return tfds.features.Tensor(shape=(), dtype=np.str_)
    return tfds.features.Image(shape=(None, None, np.atleast_3d(image).shape[2]), dtype=image.dtype)


def _update(path: Path, content: object) -> None:
    text = json.dumps(content, indent=1, sort_keys=True)
    if not path.is_file() or path.read_bytes() != text.encode():
        paths.write_text(path, text)


def write_tfds_files(
    info: tfds.core.DatasetInfo, codecs: Mapping[str, Codec], clips: Iterable[Clip], shards: Sequence[Shard]
) -> None:
    """Writes those that are missing, damaged or out of date."""
    root, described = Path(info.data_dir), json.loads(info.as_json)
    metadata = {c.id: {"label": c.label or None, "subject": c.subject, "split": c.split} for c in clips}

    def write(folder: Path, features: tfds.features.FeaturesDict, splits: list[dict[str, Any]]) -> None:
        _update(folder / "features.json", MessageToDict(features.to_proto()))
        _update(folder / "metadata.json", metadata)
        _update(folder / MARKER, described | {"splits": splits})

    outcomes = (Stored(s, row, entry).read() for s in shards for row, entry in enumerate(s.entries()))
    if sample := next((outcome for outcome in outcomes if not isinstance(outcome, ClipError)), None):
        for split in described["splits"]:
            name = split["name"]
            frames = tfds.features.Sequence(_frame_feature(codecs[name], sample[name][0]))
            features = tfds.features.FeaturesDict({"id": tfds.features.Text(), "frames": frames})
            write(root / name, features, [split | {"filepathTemplate": f"../{split['filepathTemplate']}"}])
    write(root, FEATURES, described["splits"])
