"""A shard: the records of a run of clips, in one file per modality, and an index that is written last."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter
from tensorflow_datasets.proto import tf_example_pb2

from gesture_jax.data.clip import Clip
from gesture_jax.data.pool import Outcome
from gesture_jax.errors import AccessError, ClipError, UserError, shows_nobody
from gesture_jax.formats.encoding import without_shortcut
from gesture_jax.formats.revisions import misread_by_first_release
from gesture_jax.modalities.producer import Producer
from gesture_jax.runtime.paths import atomic, write_text

FEATURES = tfds.features.FeaturesDict(
    {
        "id": tfds.features.Text(),
        "frames": tfds.features.Sequence(tfds.features.Tensor(shape=(), dtype=np.str_)),
    }
)
_READING_THREADS = 8


def frames_of(record: bytes) -> Sequence[bytes]:
    """TFDS's own decoder copies every frame into an array first, which costs more than the read."""
    return tf_example_pb2.Example.FromString(record).features.feature["frames"].bytes_list.value


def damaged(folder: Path | str, error: Exception) -> UserError:
    return UserError(f"The built dataset is damaged ({error}). Delete {folder}.")


@dataclass(frozen=True)
class Entry:
    """What became of one clip. A skipped clip keeps its row, with no frames."""

    key: str  # stands for the clip's id and its source file's name, size and times
    digest: str = ""  # of its frames
    skipped: str = ""  # the reason
    retry: bool = False  # the reason may pass
    source: str | None = None  # `Source.checksum`; the first release's indexes lack it
    tracked: float | None = None  # `Producer.tracked`


@dataclass(frozen=True)
class Shard:
    index: Path
    files: Mapping[str, Path]  # by modality

    @classmethod
    def at(cls, index: Path) -> Shard | None:
        """The shard of an index file, if it is all there and the index is sound."""
        try:
            stored = json.loads(index.read_bytes())
            shard = cls(
                index, {modality: index.with_name(name) for modality, name in stored["files"].items()}
            )
            checksum = shard._checksum([Entry(**entry) for entry in stored["clips"]])
        except FileNotFoundError, ValueError, KeyError, TypeError, AttributeError:
            return None
        return shard if stored.get("checksum", checksum) == checksum else None

    def entries(self) -> list[Entry]:
        return [Entry(**entry) for entry in json.loads(self.index.read_bytes())["clips"]]

    @property
    def finished(self) -> bool:
        return Shard.at(self.index) is not None and not any(entry.retry for entry in self.entries())

    def write_index(self, entries: Sequence[Entry]) -> None:
        names = {modality: path.name for modality, path in self.files.items()}
        index = {"files": names, "clips": list(map(vars, entries)), "checksum": self._checksum(entries)}
        write_text(self.index, json.dumps(index))

    def _checksum(self, entries: Sequence[Entry]) -> str:
        """Of the entries and the files' sizes. Each record has a checksum of its own."""
        sizes = [path.stat().st_size for path in self.files.values()]
        return hashlib.sha256(json.dumps([sizes, list(map(vars, entries))]).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Stored:
    """Where an earlier build keeps a clip's outcome."""

    shard: Shard
    row: int
    entry: Entry

    def read(self) -> Outcome:
        if self.entry.skipped:
            return ClipError(self.entry.skipped)
        try:
            return {modality: self._frames(path) for modality, path in self.shard.files.items()}
        except RuntimeError as error:
            raise damaged(self.shard.index.parent, error) from error

    def _frames(self, path: Path) -> list[bytes]:
        with closing(ArrayRecordReader(str(path), "readahead_buffer_size:0")) as reader:
            return list(frames_of(reader.read([self.row])[0]))


def stored_clips(indexes: Iterable[Path]) -> dict[str, Stored]:
    """The clips of these shards that need not be made again, by key and by their source's checksum."""
    found = {}
    for shard in filter(None, map(Shard.at, indexes)):
        for row, entry in enumerate(shard.entries()):
            if entry.retry:
                continue
            found[entry.key] = Stored(shard, row, entry)
            # Any other reason names the file as it was called then.
            if entry.source and (not entry.skipped or shows_nobody(entry.skipped)):
                found[entry.source] = Stored(shard, row, entry)
    return found


@dataclass(frozen=True)
class ShardTask:
    """A shard to write."""

    producer: Producer
    shard: Shard
    clips: Mapping[str, Clip]  # by key
    sources: Mapping[str, str] = field(default_factory=dict)  # the checksum of each one's source
    stored: Mapping[str, Stored] = field(default_factory=dict)  # those that can be copied

    def borrowing(self, stored: Mapping[str, Stored]) -> ShardTask:
        """With the clips that `stored_clips` has. Only new, moved and changed files are read to find them."""

        def find(key: str) -> tuple[str, Stored | None]:
            if lender := stored.get(key):
                entry = self._completed(lender.entry)
                if not entry.retry:
                    return entry.source or "", lender
            checksum = self.clips[key].inputs[self.producer.needs].checksum()
            return checksum, stored.get(checksum)

        with ThreadPoolExecutor(_READING_THREADS) as pool:
            found = dict(zip(self.clips, pool.map(find, self.clips), strict=True))
        sources = {key: checksum for key, (checksum, _) in found.items()}
        return replace(
            self, sources=sources, stored={k: lender for k, (_, lender) in found.items() if lender}
        )

    def upgrade_index(self) -> None:
        """Completes the shard's index if the first release wrote it."""
        if Shard.at(self.shard.index) and any(entry.source is None for entry in self.shard.entries()):
            with ThreadPoolExecutor(_READING_THREADS) as pool:
                self.shard.write_index(list(pool.map(self._completed, self.shard.entries())))

    def _completed(self, entry: Entry) -> Entry:
        """An entry of the first release gets its source's checksum, and a retry if that was misread."""
        if entry.source is not None or entry.key not in self.clips:
            return entry
        source = self.clips[entry.key].inputs[self.producer.needs]
        checksum = source.checksum()
        misread = checksum and source.path and misread_by_first_release(self.producer.needs, source.path)
        return replace(entry, source=checksum, retry=entry.retry or bool(misread))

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
                tracked = None if isinstance(outcome, ClipError) else self.producer.tracked(outcome)
                share = None if tracked is None else round(float(tracked), 4)
                entries.append(replace(_entry(key, outcome), source=self.sources[key], tracked=share))
                advance()
        self.shard.write_index(entries)


def _entry(key: str, outcome: Outcome) -> Entry:
    if isinstance(outcome, ClipError):
        return Entry(key, skipped=str(outcome), retry=isinstance(outcome, AccessError))
    digest = hashlib.sha256()
    for modality in sorted(outcome):
        digest.update(b"".join(map(without_shortcut, outcome[modality])))
    return Entry(key, digest.hexdigest())
