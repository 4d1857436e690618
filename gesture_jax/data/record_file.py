"""One ArrayRecord file of clips, from which single frames can be read without the rest of their record.

ArrayRecord's own reader gives only whole records, so this module finds the frames in the container. Three
frames of a clip of 100 frames of 40 kB take 0.01 ms of CPU time this way, and 2.3 ms through the reader.
"""

import os
import resource
import struct
import weakref
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from array_record.python.array_record_module import ArrayRecordReader

from gesture_jax.data.shards import frames_of

OPEN_FILES = 10240  # the most that macOS grants a process
SMALL_RECORD = 2**16  # bytes; up to here, one read of all frames is the faster
_PREFIX = 16  # bytes that tell where a frame starts; searching for all of them is slow

# ArrayRecord files are Riegeli files: a row of chunks, interrupted by a header at the start of each block.
# Offsets in this module leave those headers out.
_BLOCK_HEADER = 24
_BLOCK = 2**16 - _BLOCK_HEADER
_CHUNK_HEADER = struct.Struct("<8xQ8xc15x")  # the size of the chunk's data, and its type


def allow_open_files() -> None:
    """Each RecordFile holds two, and a large dataset has hundreds. A shell allows as few as 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < (wanted := min(hard, OPEN_FILES)):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class RecordFile:
    """A clip's first read is whole, and so checked against its checksum. It notes where the frames lie."""

    def __init__(self, path: str) -> None:
        self._reader = ArrayRecordReader(path, "readahead_buffer_size:0,max_parallelism:0")
        self._descriptor = os.open(path, os.O_RDONLY)  # raises any refusal, which the reader takes for damage
        weakref.finalize(self, os.close, self._descriptor)
        self._located: dict[int, _Located] = {}

    def frames(self, row: int, partly: bool) -> Sequence[bytes]:
        """`partly` says that only some of the frames will be looked at."""
        if row in self._located:
            return _Frames(self, *self._located[row])
        (record,) = self._reader.read([row])
        frames = frames_of(record)[:]
        if partly and len(record) > SMALL_RECORD and row < len(self._record_ends):
            located = _locate(frames, record, self._record_ends[row] - len(record))
            if list(_Frames(self, *located)) == frames:  # not so in a file that was compressed, say
                self._located[row] = located
        return frames

    def read(self, offset: int, size: int) -> bytes:
        block, start = divmod(offset, _BLOCK)
        position = offset + (block + 1) * _BLOCK_HEADER
        if start + size <= _BLOCK:
            return os.pread(self._descriptor, size, position)
        cuts = [offset, *range((block + 1) * _BLOCK, offset + size, _BLOCK), offset + size]
        return b"".join(self.read(low, high - low) for low, high in pairwise(cuts))

    @cached_property
    def _record_ends(self) -> list[int]:
        """Each record is the last thing in a chunk of its own."""
        ends, offset, length = [], 0, os.fstat(self._descriptor).st_size
        while len(header := self.read(offset, _CHUNK_HEADER.size)) == _CHUNK_HEADER.size:
            size, kind = _CHUNK_HEADER.unpack(header)
            offset += len(header) + size
            if offset > length:  # a damaged header, which the reader reports when its clip is read
                break
            if kind == b"r":
                ends.append(offset)
        return ends


_Located = tuple[array, array]  # each frame's offset and size


def _locate(frames: Sequence[bytes], record: bytes, offset: int) -> _Located:
    offsets, end = array("q"), 0
    for frame in frames:
        start = record.index(frame[:_PREFIX], end)
        offsets.append(offset + start)
        end = start + len(frame)
    return offsets, array("I", map(len, frames))


class _Frames(Sequence[bytes]):
    def __init__(self, file: RecordFile, offsets: array, sizes: array) -> None:
        self._read, self._offsets, self._sizes = file.read, offsets, sizes

    def __len__(self) -> int:
        return len(self._sizes)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self._offsets[index], self._sizes[index])

    def __iter__(self) -> Iterator[bytes]:
        return map(self._read, self._offsets, self._sizes, strict=False)
