"""The base TFDS builder: one producer's modalities of every clip, precomputed into ArrayRecord files."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from filelock import FileLock
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder
from tqdm import tqdm

from gesture_jax.data.clip import Clip
from gesture_jax.data.pool import Outcome, produce
from gesture_jax.data.protocols import Protocol
from gesture_jax.errors import ClipError
from gesture_jax.modalities.producer import Producer
from gesture_jax.paths import atomic, write_text

SHARD_CLIPS = 256


class GestureBuilder(FileReaderBuilder, skip_registration=True):
    """A dataset names its clips, classes and protocols; this class does the rest.

    An instance is one TFDS dataset, with a split for each modality that its producer makes. A record
    holds a clip's id and encoded frames. Its config is named after all that decides those values.
    """

    VERSION = tfds.core.Version("1.0.0")

    CLASSES: ClassVar[Sequence[str]]
    PROTOCOLS: ClassVar[Mapping[str, Protocol]]
    CLIP_COUNT: ClassVar[int | None] = None  # of a complete copy
    MIRRORED: ClassVar[Mapping[str, str] | None] = None  # classes that change in a mirror; None: never mirror
    SYNTHETIC: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(skip_registration=True)  # configs name builders by import path

    @classmethod
    @abstractmethod
    def find_clips(cls, source: str) -> list[Clip]:
        """Lists the clips under `source`, in a fixed order, without reading them."""

    def __init__(self, producer: Producer, clips: Sequence[Clip], data_dir: Path) -> None:
        self.producer = producer
        self._clips = [clip for clip in clips if producer.needs in clip.inputs]
        self._shard_count = -(-len(self._clips) // SHARD_CLIPS)
        sources = [(clip.id, clip.inputs[producer.needs].identity) for clip in self._clips]
        identity = hashlib.sha256(json.dumps([producer.revision, producer.settings, sources]).encode())
        config = tfds.core.BuilderConfig(
            name=f"{type(producer).__name__.lower()}_{identity.hexdigest()[:16]}"
        )
        super().__init__(data_dir=data_dir, config=config, file_format="array_record")

    def _create_builder_config(
        self, config: tfds.core.BuilderConfig, version: Any
    ) -> tfds.core.BuilderConfig:
        return config  # TFDS would warn that it is not on a fixed list

    def _info(self) -> tfds.core.DatasetInfo:
        frames = tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.str_))
        features = tfds.features.FeaturesDict({"id": tfds.features.Text(), "frames": frames})
        return tfds.core.DatasetInfo(builder=self, features=features, description=self.__doc__)

    def download_and_prepare(self) -> None:
        """Builds what is missing. TFDS's own staging folder would lose finished shards to a kill."""
        folder = Path(self.data_dir)
        marker = folder / "dataset_info.json"
        if not marker.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                self._download_and_prepare()
                self.info.features.save_config(folder)
                write_text(marker, self.info.as_json)

    def _download_and_prepare(self) -> None:
        missing = {
            shard: self._clips[shard * SHARD_CLIPS :][:SHARD_CLIPS]
            for shard in range(self._shard_count)
            if not self._index_path(shard).exists()
        }
        clips = [clip for members in missing.values() for clip in members]
        title, total = f"building {', '.join(self.producer.codecs)}", len(self._clips)
        with (
            closing(produce(self.producer, clips)) as outcomes,
            tqdm(desc=title, total=total, initial=total - len(clips), unit="clip", mininterval=1) as bar,
        ):
            for shard, members in missing.items():
                self._write_shard(shard, zip(members, outcomes, strict=False), bar)
        lengths = [len(index["ids"]) for index in self._indexes]
        splits = [
            tfds.core.SplitInfo(name, lengths, sum(path.stat().st_size for path in self.shard_paths(name)))
            for name in self.producer.codecs
        ]
        self.info.set_splits(tfds.core.SplitDict(splits))

    def _write_shard(self, shard: int, outcomes: Iterator[tuple[Clip, Outcome]], bar: tqdm) -> None:
        ids, skipped, digest = [], {}, hashlib.sha256()
        with ExitStack() as stack:
            writers = {}
            for name in self.producer.codecs:
                partial = stack.enter_context(atomic(self.shard_paths(name)[shard]))
                writer = ArrayRecordWriter(str(partial), "group_size:1,uncompressed")
                writers[name] = stack.enter_context(closing(writer))
            for clip, outcome in outcomes:
                bar.update()
                if isinstance(outcome, ClipError):
                    skipped[clip.id] = str(outcome)
                    continue
                ids.append(clip.id)
                for name, frames in outcome.items():
                    writers[name].write(
                        self.info.features.serialize_example({"id": clip.id, "frames": frames})
                    )
                    digest.update(b"".join(frames))
        index = {"ids": ids, "skipped": skipped, "digest": digest.hexdigest()}
        write_text(self._index_path(shard), json.dumps(index))  # marks the shard as finished

    def _index_path(self, shard: int) -> Path:
        return Path(self.data_dir) / f"shard-{shard:05d}.json"

    def shard_paths(self, modality: str) -> list[Path]:
        template = self._get_filename_template(modality)
        return [Path(path) for path in template.sharded_filepaths(self._shard_count)]

    @cached_property
    def _indexes(self) -> list[dict[str, Any]]:
        return [json.loads(self._index_path(shard).read_bytes()) for shard in range(self._shard_count)]

    @property
    def ids(self) -> list[str]:
        """The clips that were built, in the order of the records."""
        return [clip_id for index in self._indexes for clip_id in index["ids"]]

    @property
    def skipped(self) -> dict[str, str]:
        """The clips that could not be built, each with the reason."""
        return {clip_id: why for index in self._indexes for clip_id, why in index["skipped"].items()}

    @property
    def digest(self) -> str:
        """A checksum of the stored frames, which stays the same when source files are merely copied."""
        return hashlib.sha256("".join(index["digest"] for index in self._indexes).encode()).hexdigest()
