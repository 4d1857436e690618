"""One clip, saved as phones, webcams and editors save it, decodes to the same upright frames."""

import io
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from recordings import assert_same_film, film, write, write_images, write_video

from gesture_jax.errors import AccessError, ClipError
from gesture_jax.formats import frames as limits
from gesture_jax.formats.readers import read_clip
from gesture_jax.formats.video import Span, read_video

FILM = film()


def bt709(stream):
    stream.codec_context.colorspace = 1


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("h264.mp4", {"codec": "libx264"}),
        ("bt709.mp4", {"codec": "libx264", "prepare": bt709}),
        ("ten bits.mp4", {"codec": "libx264", "pixels": "yuv420p10le"}),
        ("hevc.MOV", {"codec": "libx265", "pixels": "yuv420p10le"}),
        ("prores.mov", {"codec": "prores_ks", "pixels": "yuv422p10le"}),
        ("audio.mp4", {"codec": "libx264", "audio": 3}),
        ("fragments.mp4", {"codec": "libx264", "movflags": "frag_keyframe+empty_moov"}),
        ("vp9.webm", {"codec": "libvpx-vp9", "audio": 3}),
        ("browser.webm", {"codec": "libvpx", "live": "1"}),
        ("h264.mkv", {"codec": "libx264", "audio": 1.2}),
        ("camcorder.ts", {"codec": "libx264"}),
        ("webcam.avi", {"codec": "mjpeg", "pixels": "yuvj422p"}),
        ("señal 手势 жест: 100%d.avi", {}),
        ("jitter.mp4", {"codec": "libx264", "times": [100 * i + (0, 20, -15)[i % 3] for i in range(12)]}),
    ],
)
def test_containers_and_codecs(tmp_path, name, form):
    assert_same_film(read_clip(write_video(tmp_path / name, FILM, **form)), FILM)


def test_gif(tmp_path):
    first, *rest = map(Image.fromarray, FILM)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100, loop=0)
    assert_same_film(read_clip(tmp_path / "a.gif"), FILM)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_metadata(tmp_path, turns, mirrored):
    sensor = np.rot90(FILM[:, :, ::-1] if mirrored else FILM, -turns, axes=(1, 2))
    path = write_video(
        tmp_path / "a.mp4", sensor, prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    assert_same_film(read_clip(path), FILM)
    if not mirrored:  # OpenCV applies the rotation too
        assert_same_film(cv2.VideoCapture(str(path)).read()[1][None, ..., ::-1], FILM[:1])


def test_tags_that_are_not_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", FILM, prepare=lambda stream: stream.metadata.update(title="cafe!"))
    assert b"cafe!" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"cafe!", "café!".encode("latin-1")))
    assert_same_film(read_clip(path), FILM)


def test_a_variable_rate_keeps_the_timing(tmp_path):
    shown = [0, 1, 2, 2, 2, 5, 6, 7, 7, 9, 10, 11]
    kept = sorted(set(shown))
    path = write_video(tmp_path / "a.mkv", FILM[kept], "libx264", times=[100 * index for index in kept])
    assert_same_film(read_clip(path), FILM[shown])


@pytest.mark.parametrize("claimed", [0, 3, 500, 10**6])
def test_a_wrong_frame_count_in_the_header(tmp_path, claimed):
    data = bytearray(write_video(tmp_path / "a.avi", FILM).read_bytes())
    for offset in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        assert struct.unpack_from("<I", data, offset) == (12,)
        struct.pack_into("<I", data, offset, claimed)
    assert_same_film(read_clip(write(tmp_path / "b.avi", bytes(data))), FILM)


def test_greyscale(tmp_path):
    grey = FILM[..., 0]
    path = write_video(tmp_path / "a.mkv", grey, "ffv1", "gray")
    assert_same_film(read_clip(path), np.stack([grey] * 3, -1))


@pytest.mark.parametrize(("count", "height", "width"), [(1, 48, 64), (2, 64, 48), (3, 47, 65)])
def test_few_frames_and_odd_sizes(tmp_path, count, height, width):
    frames = film(count, height, width)
    assert_same_film(read_clip(write_video(tmp_path / "a.webm", frames, "libvpx-vp9")), frames)


def test_4k_is_shrunk(tmp_path):
    small = film(2, 54, 96)
    large = np.array([cv2.resize(frame, (3840, 2160)) for frame in small])
    assert_same_film(read_clip(write_video(tmp_path / "a.mp4", large), 54), small)


def test_pixels_that_are_not_square(tmp_path):
    def anamorphic(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    path = write_video(tmp_path / "a.mp4", film(width=48), "libx264", prepare=anamorphic)
    assert_same_film(read_clip(path), FILM)


def test_hdr_is_brought_to_standard_range(tmp_path):
    def hlg(stream):
        context = stream.codec_context
        context.color_trc, context.color_primaries = 18, 9

    # BT.2020 holds an ordinary red as a mixture; shown unconverted, it looks pale.
    mixture = np.full((2, 48, 64, 3), (170, 90, 70), np.uint8)
    frames = read_clip(write_video(tmp_path / "a.mov", mixture, "libx265", "yuv420p10le", prepare=hlg))
    red, green, _ = frames.mean(axis=(0, 1, 2))
    assert red / green > 1.15 * 170 / 90


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_a_span(tmp_path, name):
    long = film(40)
    codec = "mpeg4" if name == "a.avi" else "libx264"
    path = write_video(
        tmp_path / name, long, codec, prepare=lambda s: setattr(s.codec_context, "gop_size", 7)
    )
    assert_same_film(read_video(path, span=Span(1.7, 2.5)), long[17:25], noise=3)
    assert_same_film(read_video(path, span=Span(3.5, 9)), long[35:], noise=3)
    with pytest.raises(ClipError, match="no frames from 5 s"):
        read_video(path, span=Span(5))


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_truncated_video_is_refused(tmp_path, name, muxing):
    data = write_video(tmp_path / name, film(40), "mjpeg", "yuvj420p", **muxing).read_bytes()
    with pytest.raises(ClipError, match=rf"{name} (is truncated|cannot be read)"):
        read_clip(write(tmp_path / name, data[: len(data) * 6 // 10]))


def test_a_torn_last_frame_is_left_out(tmp_path):
    long = film(40)
    data = write_video(tmp_path / "a.avi", long, "mjpeg", "yuvj420p").read_bytes()
    assert_same_film(read_clip(write(tmp_path / "a.avi", data[: data.index(b"idx1") - 100])), long[:39])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("a.mp4", b"", "is empty"), ("a.mp4", b"junk" * 99, "cannot be read"), ("a.txt", b"note\n" * 999, "")],
)
def test_files_that_are_not_videos(tmp_path, name, content, cause):
    with pytest.raises(ClipError, match=f"{name} {cause}") as caught:
        read_clip(write(tmp_path / name, content))
    assert not isinstance(caught.value, AccessError)


def test_an_absent_file_may_come_back(tmp_path):
    with pytest.raises(AccessError, match="No such file"):
        read_clip(tmp_path / "a.mp4")


def test_limits_are_checked_before_decoding(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.avi", np.zeros((limits.MAX_FRAMES + 1, 16, 16, 3), np.uint8))
    assert len(read_video(path, span=Span(500, 501))) == 10
    monkeypatch.setattr("gesture_jax.formats.video._decode", None)
    with pytest.raises(ClipError, match="more than 6000 frames"):
        read_clip(path)
    monkeypatch.setattr(limits, "MAX_PIXELS", 100)
    with pytest.raises(ClipError, match="16 x 16, beyond"):
        read_clip(path)


@pytest.mark.parametrize(("limit", "value"), [("KEPT_FRAMES", 5), ("KEPT_BYTES", FILM[:4].nbytes)])
def test_long_clips_are_thinned_evenly(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    assert_same_film(read_clip(write_video(tmp_path / "a.mp4", FILM)), FILM[::3])
    assert_same_film(read_clip(write_images(tmp_path / "a", FILM)), FILM[::3])


@pytest.mark.parametrize("name", ["frame {}.png", "IMG_{:04d}.JPG", "é{}.bmp"])
def test_a_folder_of_frames(tmp_path, name):
    write_images(tmp_path, FILM, name)
    for litter in ("._1.png", ".DS_Store", "Thumbs.db"):
        write(tmp_path / litter, "junk")
    assert_same_film(read_clip(tmp_path), FILM)
    assert read_clip(tmp_path, 24).shape == (12, 24, 32, 3)


def test_photos_are_turned_upright(tmp_path):
    exif, data = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(np.rot90(FILM[0])).save(data, "jpeg", exif=exif, quality=95)
    assert_same_film(read_clip(write(tmp_path / "1.jpg", data.getvalue()).parent), FILM[:1])


def test_a_folder_can_do_without_a_few_frames(tmp_path):
    write(write_images(tmp_path, FILM) / "1.png")
    assert_same_film(read_clip(tmp_path), FILM[1:])
    write(tmp_path / "5.png", "junk")
    with pytest.raises(ClipError, match=r"5\.png is damaged"):
        read_clip(tmp_path)


def test_real_videos_match_opencv(shared):
    for name in ("isogd/train/001/M_00001.avi", "utd_mhad/RGB/a1_s1_t1_color.avi"):
        capture = cv2.VideoCapture(str(shared / name))
        with av.open(str(shared / name)) as container:
            expected = np.array([capture.read()[1] for _ in range(container.streams.video[0].frames)])
        assert_same_film(read_clip(shared / name), expected[..., ::-1], noise=2)
