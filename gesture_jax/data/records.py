"""Random access to one built modality."""

from tensorflow_datasets.core.decode import DeserializeMethod
from tensorflow_datasets.proto import tf_example_pb2

from gesture_jax.data.builder import GestureBuilder
from gesture_jax.errors import UserError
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
            raise UserError(f"The built dataset is damaged ({error}). Delete {self._folder}.") from error
        # TFDS's own decoder copies every frame into an array first, which costs more than the read.
        frames = tf_example_pb2.Example.FromString(record).features.feature["frames"].bytes_list.value
        return EncodedFrames(frames, self._codec)
