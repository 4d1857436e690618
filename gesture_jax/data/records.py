"""Random access to one built modality."""

from functools import cache

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.record_file import RecordFile, allow_open_files
from gesture_jax.data.shards import damaged
from gesture_jax.formats.encoding import EncodedFrames


class Records:
    """Maps a clip's id to its frames."""

    def __init__(self, builder: GestureBuilder, modality: str) -> None:
        self._folder = builder.data_dir
        self._codec = builder.producer.codecs[modality]
        shards = builder.info.splits[modality].file_instructions
        rows = [(shard.filename, row) for shard in shards for row in range(shard.examples_in_shard)]
        self._rows = dict(zip(builder.ids, rows, strict=True))
        self._open = cache(RecordFile)
        allow_open_files()

    def __getitem__(self, clip_id: str) -> EncodedFrames:
        path, row = self._rows[clip_id]
        try:
            return EncodedFrames(self._open(path).frames(row, partly=not self._codec.raw), self._codec)
        except (RuntimeError, FileNotFoundError) as error:
            raise damaged(self._folder, error) from error
