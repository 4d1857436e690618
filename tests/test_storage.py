"""Frames and records come back as they went in, by the fast ways and by the plain ones."""

import cv2
import numpy as np
import pytest
from array_record.python.array_record_module import ArrayRecordWriter

from gesture_jax.data.record_file import RecordFile
from gesture_jax.data.shards import FEATURES, _entry
from gesture_jax.formats.encoding import COLOUR, GREY, LOSSLESS, PLANES, SHORTCUT_BYTES

rng = np.random.default_rng(0)


def write_clips(folder, clips, options="group_size:1,uncompressed"):
    writer = ArrayRecordWriter(str(folder / "clips"), options)
    for frames in clips:
        writer.write(FEATURES.serialize_example({"id": "clip", "frames": frames}))
    writer.close()
    return folder / "clips"


@pytest.mark.parametrize(
    ("codec", "channels", "dtype", "plain"),
    [
        (COLOUR, (3,), np.uint8, lambda image: image[..., ::-1]),
        (GREY, (), np.uint8, np.asarray),
        (PLANES, (2,), np.uint8, lambda image: np.dstack(np.split(image, 2))),
        (LOSSLESS, (), np.uint16, np.asarray),
    ],
)
@pytest.mark.parametrize("height", [20, 400])
def test_an_image_decoder_reads_a_stored_frame_as_we_do(codec, channels, dtype, plain, height):
    frame = rng.integers(np.iinfo(dtype).max, size=(height, 150, *channels), dtype=dtype)
    data = codec.encode(frame)
    expected = plain(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED))
    np.testing.assert_array_equal(codec.decode(data), expected, strict=True)
    assert data.endswith(b"LZ4p") == (frame.nbytes < SHORTCUT_BYTES)  # noise does not pack


def test_the_packed_copy_leaves_a_clips_checksum_as_it_was():
    frame = rng.integers(15, size=(20, 20), dtype=np.uint8)
    plain, packed = cv2.imencode(".png", frame)[1].tobytes(), LOSSLESS.encode(frame)
    assert len(packed) > len(plain)
    assert _entry("key", {"parts": [packed]}) == _entry("key", {"parts": [plain]})


@pytest.mark.parametrize(
    ("options", "in_parts"), [("group_size:1,uncompressed", True), ("group_size:2", False)]
)
def test_single_frames_are_read_from_anywhere_in_a_file(tmp_path, options, in_parts):
    clips = [[rng.bytes(size) for size in rng.integers(1, most, 30)] for most in (20_000, 50, 200_000, 9000)]
    file = RecordFile(str(write_clips(tmp_path, clips, options)))
    for row, frames in [*enumerate(clips)] * 2:
        found = file.frames(row, partly=True)
        assert [found[index] for index in range(len(found))] == frames
    assert [not isinstance(file.frames(row, partly=True), list) for row in (0, 2, 3)] == [in_parts] * 3


@pytest.mark.parametrize("place", ["frame", "header"])
def test_damage_is_noticed_in_its_own_clip_alone(tmp_path, place):
    clips = [[rng.bytes(5000) for _ in range(15)] for _ in range(3)]
    content = bytearray((path := write_clips(tmp_path, clips)).read_bytes())
    # A chunk's header starts with a hash and then its size, and ends with its type.
    header = content.rindex(b"r\x01\0\0\0\0\0\0", 0, content.index(clips[1][0][:8])) - 24
    content[header + 15 if place == "header" else content.index(clips[1][7][:8])] ^= 255
    path.write_bytes(content)
    file = RecordFile(str(path))
    for row in (0, 2, 0, 2):
        assert list(file.frames(row, partly=True)) == clips[row]
    with pytest.raises(RuntimeError, match="hash mismatch"):
        file.frames(1, partly=True)
