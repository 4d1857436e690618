"""A shard: the records of a run of clips, in one file per modality, and an index that is written last."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from tensorflow_datasets.proto import tf_example_pb2

from gesture_jax.data.clip import Clip
from gesture_jax.data.pool import Outcome
from gesture_jax.errors import AccessError, ClipError, UserError
from gesture_jax.formats.encoding import without_shortcut
from gesture_jax.runtime.paths import atomic, write_text

FEATURES = tfds.features.FeaturesDict(
    {
        "id": tfds.features.Text(),
        "frames": tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.str_)),
    }
)


def frames_of(record: bytes) -> Sequence[bytes]:
    """TFDS's own decoder copies every frame into an array first, which costs more than the read."""
    return tf_example_pb2.Example.FromString(record).features.feature["frames"].bytes_list.value


def damaged(folder: Path | str, error: Exception) -> UserError:
    return UserError(f"The built dataset is damaged ({error}). Delete {folder}.")


@dataclass(frozen=True)
class Entry:
    """What became of one clip. A skipped clip keeps its row, with no frames."""

    key: str  # stands for the clip's id and source file
    digest: str = ""  # of its frames
    skipped: str = ""  # the reason
    retry: bool = False  # the reason may pass


@dataclass(frozen=True)
class Shard:
    index: Path
    files: Mapping[str, Path]  # by modality

    @classmethod
    def at(cls, index: Path) -> Shard | None:
        """The shard of an index file, if it is all there."""
        try:
            names = json.loads(index.read_bytes())["files"]
        except FileNotFoundError, ValueError:
            return None
        files = {modality: index.with_name(name) for modality, name in names.items()}
        return cls(index, files) if all(path.exists() for path in files.values()) else None

    def entries(self) -> list[Entry]:
        return [Entry(**entry) for entry in json.loads(self.index.read_bytes())["clips"]]

    @property
    def finished(self) -> bool:
        return Shard.at(self.index) is not None and not any(entry.retry for entry in self.entries())


@dataclass(frozen=True)
class Stored:
    """Where an earlier build keeps a clip's outcome."""

    shard: Shard
    row: int
    skipped: str

    def read(self) -> Outcome:
        if self.skipped:
            return ClipError(self.skipped)
        try:
            return {modality: self._frames(path) for modality, path in self.shard.files.items()}
        except RuntimeError as error:
            raise damaged(self.shard.index.parent, error) from error

    def _frames(self, path: Path) -> list[bytes]:
        with closing(ArrayRecordReader(str(path), "readahead_buffer_size:0")) as reader:
            return list(frames_of(reader.read([self.row])[0]))


def stored_clips(indexes: Iterable[Path]) -> dict[str, Stored]:
    """By key, the clips of these shards that need not be made again."""
    return {
        entry.key: Stored(shard, row, entry.skipped)
        for shard in filter(None, map(Shard.at, indexes))
        for row, entry in enumerate(shard.entries())
        if not entry.retry
    }


@dataclass(frozen=True)
class ShardTask:
    """A shard to write."""

    shard: Shard
    clips: Mapping[str, Clip]  # by key
    stored: Mapping[str, Stored] = field(default_factory=dict)  # those that can be copied

    @property
    def fresh(self) -> list[Clip]:
        return [clip for key, clip in self.clips.items() if key not in self.stored]

    def write(self, outcomes: Iterator[Outcome], advance: Callable[[], object] = int) -> None:
        """Takes the outcomes of the `fresh` clips from `outcomes`."""
        entries = []
        with ExitStack() as stack:
            writers = {}
            for modality, path in self.shard.files.items():
                writer = ArrayRecordWriter(
                    str(stack.enter_context(atomic(path))), "group_size:1,uncompressed"
                )
                writers[modality] = stack.enter_context(closing(writer))
            for key, clip in self.clips.items():
                outcome = self.stored[key].read() if key in self.stored else next(outcomes)
                for modality, writer in writers.items():
                    frames = [] if isinstance(outcome, ClipError) else outcome[modality]
                    writer.write(FEATURES.serialize_example({"id": clip.id, "frames": frames}))
                entries.append(asdict(_entry(key, outcome)))
                advance()
        names = {modality: path.name for modality, path in self.shard.files.items()}
        write_text(self.shard.index, json.dumps({"files": names, "clips": entries}))


def _entry(key: str, outcome: Outcome) -> Entry:
    if isinstance(outcome, ClipError):
        return Entry(key, skipped=str(outcome), retry=isinstance(outcome, AccessError))
    digest = hashlib.sha256()
    for modality in sorted(outcome):
        digest.update(b"".join(map(without_shortcut, outcome[modality])))
    return Entry(key, digest.hexdigest())
