"""Random access to one built modality."""

from tensorflow_datasets.core.decode import DeserializeMethod

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.data.shards import damaged, frames_of
from gesture_jax.formats.encoding import EncodedFrames


class Records:
    """Maps a clip's id to its frames."""

    def __init__(self, builder: GestureBuilder, modality: str) -> None:
        self._folder = builder.data_dir
        self._codec = builder.producer.codecs[modality]
        self._rows = {clip_id: row for row, clip_id in enumerate(builder.ids)}
        self._source = builder.as_data_source(modality, deserialize_method=DeserializeMethod.RAW_BYTES)

    def __getitem__(self, clip_id: str) -> EncodedFrames:
        try:
            record = self._source[self._rows[clip_id]]
        except RuntimeError as error:
            raise damaged(self._folder, error) from error
        return EncodedFrames(frames_of(record), self._codec)
