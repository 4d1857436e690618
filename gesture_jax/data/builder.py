"""The base TFDS builder: one producer's modalities of every clip, precomputed into ArrayRecord files."""

import hashlib
import json
import logging
import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from filelock import FileLock
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from gesture_jax.data.clip import Clip
from gesture_jax.data.protocols import Protocol
from gesture_jax.data.runners import Beam, Runner, run_locally
from gesture_jax.data.shards import FEATURES, Entry, Shard, ShardTask, stored_clips
from gesture_jax.data.tfds_files import MARKER, CodeInfo, write_tfds_files
from gesture_jax.errors import UserError
from gesture_jax.modalities.producer import Producer
from gesture_jax.runtime import hosts, paths

log = logging.getLogger(__name__)

USED = ".used"  # an empty file in a build, whose time says when a run last opened the build


def shard_size(clips: int) -> int:
    """Small enough that a kill loses little, large enough that the files stay few."""
    return min(max(clips // 32, 16), 256)


def _hash(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


class GestureBuilder(FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A dataset names its clips, classes and protocols; this class does the rest.

    An instance is one TFDS dataset, with a split for each modality that its producer makes. A record
    holds a clip's id and encoded frames. Its config is named after all that decides those values.
    """

    VERSION = tfds.core.Version("1.0.0")

    CLASSES: ClassVar[Sequence[str]] = ()  # in order; by default, the clips' labels in alphabetical order
    PROTOCOLS: ClassVar[Mapping[str, Protocol]]
    CLIP_COUNT: ClassVar[int | None] = None  # of a complete copy
    MIRRORED: ClassVar[Mapping[str, str] | None] = None  # classes that change in a mirror; None: never mirror
    SYNTHETIC: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__(skip_registration=True)  # configs name builders by import path

    @classmethod
    @abstractmethod
    def find_clips(cls, source: str) -> list[Clip]:
        """Lists the clips under `source`, in a fixed order, without decoding them."""

    @classmethod
    def is_benchmark(cls) -> bool:
        """Whether the classes are fixed beforehand. If not, the clips count as a user's own."""
        return bool(cls.CLASSES)

    def __init__(self, producer: Producer, clips: Sequence[Clip], data_dir: Path) -> None:
        self.producer = producer
        clips = [clip for clip in clips if producer.needs in clip.inputs]
        # The first host's files name the dataset, as another host's copies of them have other times.
        keys = hosts.from_first(
            lambda: [_hash(clip.id, clip.inputs[producer.needs].fingerprint())[:32] for clip in clips]
        )
        self._clips = dict(zip(keys, clips, strict=True))
        self._family = f"{type(producer).__name__.lower()}_{_hash(producer.revision, producer.settings)[:8]}"
        config = tfds.core.BuilderConfig(name=f"{self._family}_{_hash(*self._clips)[:16]}")
        super().__init__(data_dir=data_dir, config=config, file_format="array_record")

    def _create_builder_config(
        self, config: tfds.core.BuilderConfig, version: Any
    ) -> tfds.core.BuilderConfig:
        return config  # TFDS would warn that it is not on a fixed list

    def _info(self) -> tfds.core.DatasetInfo:
        return CodeInfo(builder=self, features=FEATURES, description=self.__doc__)

    def download_and_prepare(self, runner: Runner = run_locally) -> None:
        """Builds what is missing. TFDS's own staging folder would lose finished shards to a kill."""
        folder = Path(self.data_dir)
        if hosts.is_first() and (self.started or paths.url(folder)):
            with suppress(OSError), self._locked():  # a finished build may be read-only
                for job in self._jobs:
                    job.upgrade_index()
        if hosts.count() > 1 and not hosts.from_first(lambda: self._built(retry=True)):
            self._divide(runner)
        # A host that shares the folder with the others finds nothing left to build. Clips that failed
        # just now are not tried again, or the hosts might disagree on them.
        retry = hosts.count() == 1
        if self._built(retry):
            self._download_and_prepare()
            with suppress(OSError), self._locked():
                self._describe()
            return
        with self._locked():
            unfinished = self._unfinished(retry)
            if unfinished and hosts.count() > 1:
                log.warning("The hosts do not share %s, so each builds its own copy. Set data.dir.", folder)
            self._write(unfinished, runner)
            self._download_and_prepare()
            if hosts.is_first() or not paths.url(folder):
                self._describe()

    def _describe(self) -> None:
        """Brings all but the records up to date."""
        Path(self.data_dir, USED).write_bytes(b"")
        shards = [job.shard for job in self._jobs]
        write_tfds_files(self.info, self.producer.codecs, self._clips.values(), shards)

    @property
    def started(self) -> bool:
        return Path(self.data_dir).exists()

    def _built(self, retry: bool) -> bool:
        """Whether that shows without a download, and without a lock, which a read-only folder refuses."""
        folder = Path(self.data_dir)
        return not paths.url(folder) and (folder / MARKER).exists() and not self._unfinished(retry)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        folder = Path(self.data_dir)
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            paths.pull(folder)
            os.listdir(folder)  # noqa: PTH208  (this has NFS look for other hosts' files again)
            yield

    def _divide(self, runner: Runner) -> None:
        """Each host writes some of the shards that the first one lacks."""
        with self._locked() if hosts.is_first() else nullcontext():
            numbers = hosts.from_first(lambda: self._unfinished(retry=True))
            writers = 1 if isinstance(runner, Beam) else hosts.count()  # Beam has workers of its own
            self._write([n for turn, n in enumerate(numbers) if turn % writers == hosts.index()], runner)
            hosts.wait()

    def _write(self, numbers: Sequence[int], runner: Runner) -> None:
        if not numbers:
            return
        # Builds with the same settings, from before files were added, moved or changed, lend their clips.
        versions = Path(self.data_dir).parents[1].glob(f"{self._family}_*/{self.VERSION}/shard-*.json")
        stored = stored_clips(sorted(versions))
        jobs = [self._jobs[number].borrowing(stored) for number in numbers]
        if kept := sum(len(job.stored) for job in jobs):
            log.info("Copying %d of %d clips from earlier builds", kept, len(self._clips))
        runner(self.producer, jobs)
        if not all(Shard.at(job.shard.index) for job in jobs):
            raise UserError(f"The runner left shards missing in {self.data_dir}. Do its workers share it?")

    def _download_and_prepare(self) -> None:
        """Tells TFDS of the finished shards."""
        lengths = [len(job.clips) for job in self._jobs]
        splits = [
            tfds.core.SplitInfo(
                name, lengths, sum(job.shard.files[name].stat().st_size for job in self._jobs)
            )
            for name in self.producer.codecs
        ]
        self.info.set_splits(tfds.core.SplitDict(splits))

    @cached_property
    def _jobs(self) -> list[ShardTask]:
        clips, size = list(self._clips.items()), shard_size(len(self._clips))
        groups = [dict(clips[start : start + size]) for start in range(0, len(clips), size)]
        names = {
            name: self._get_filename_template(name).sharded_filepaths(len(groups))
            for name in self.producer.codecs
        }

        def shard(number: int) -> Shard:
            files = {name: Path(names[name][number]) for name in names}
            return Shard(Path(self.data_dir, f"shard-{number:05d}.json"), files)

        return [ShardTask(self.producer, shard(number), group) for number, group in enumerate(groups)]

    def _unfinished(self, retry: bool) -> list[int]:
        """The numbers of missing shards and, with `retry`, of those in which a clip failed to be read."""
        shards = enumerate(job.shard for job in self._jobs)
        return [
            number for number, shard in shards if not (shard.finished if retry else Shard.at(shard.index))
        ]

    @property
    def ids(self) -> list[str]:
        """The clips in the order of the records."""
        return [clip.id for clip in self._clips.values()]

    @cached_property
    def entries(self) -> dict[str, Entry]:
        """What became of each clip, by its id."""
        entries = (entry for job in self._jobs for entry in job.shard.entries())
        return dict(zip(self.ids, entries, strict=True))

    @property
    def skipped(self) -> dict[str, str]:
        """The clips that could not be built, each with the reason."""
        return {clip_id: entry.skipped for clip_id, entry in self.entries.items() if entry.skipped}

    @property
    def digest(self) -> str:
        """A checksum of the stored frames, which stays the same when source files are merely copied."""
        return _hash(*(entry.digest for entry in self.entries.values()))
