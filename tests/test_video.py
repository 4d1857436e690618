"""One clip, saved as phones, webcams and editors save it, decodes to the same upright frames."""

import io
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from recordings import assert_same_film, film, remux, write, write_images, write_video

from gesture_jax.errors import AccessError, ClipError
from gesture_jax.formats import container, display
from gesture_jax.formats import frames as limits
from gesture_jax.formats.readers import length, read_clip, read_depth
from gesture_jax.formats.revisions import misread_by_first_release
from gesture_jax.formats.timing import even_grid
from gesture_jax.formats.video import Span, read_video, stream_video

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
    assert not misread_by_first_release("video", tmp_path / name)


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


@pytest.mark.parametrize(("count", "height", "width"), [(2, 64, 48), (3, 47, 65)])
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
    set_up = display._tone_mapper.cache_info().misses
    np.testing.assert_array_equal(read_clip(tmp_path / "a.mov"), frames)
    assert display._tone_mapper.cache_info().misses == set_up


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_a_span(tmp_path, name):
    long = film(40)
    codec = "mpeg4" if name == "a.avi" else "libx264"
    path = write_video(
        tmp_path / name, long, codec, prepare=lambda s: setattr(s.codec_context, "gop_size", 7)
    )
    assert_same_film(read_video(path, span=Span(1.7, 2.5)), long[17:25], noise=3)
    assert_same_film(read_video(path, span=Span(3.5, 9)), long[35:], noise=3)
    assert length("video", path) == pytest.approx(4, abs=0.01)
    with pytest.raises(ClipError, match="no frames from 5 s"):
        read_video(path, span=Span(5))


@pytest.mark.parametrize(
    ("name", "muxing"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_truncated_video_is_refused(tmp_path, name, muxing):
    data = write_video(tmp_path / name, film(40), "mjpeg", "yuvj420p", **muxing).read_bytes()
    path = write(tmp_path / name, data[: len(data) * 6 // 10])
    for read in (read_clip, lambda path: next(stream_video(path))):
        with pytest.raises(ClipError, match=rf"{name} (is truncated|cannot be read)"):
            read(path)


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
    monkeypatch.setattr("gesture_jax.formats.container.Film.frames", None)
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
    assert not misread_by_first_release("video", tmp_path)


def test_photos_are_turned_upright(tmp_path):
    exif, data = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(np.rot90(FILM[0])).save(data, "jpeg", exif=exif, quality=95)
    for name in ("1.jpg", "2.jpg"):
        write(tmp_path / name, data.getvalue())
    assert_same_film(read_clip(tmp_path), FILM[[0, 0]])


def test_a_folder_can_do_without_a_few_frames(tmp_path):
    write(write_images(tmp_path, FILM) / "1.png")
    assert_same_film(read_clip(tmp_path), FILM[1:])
    write(tmp_path / "5.png", "junk")
    with pytest.raises(ClipError, match=r"5\.png is damaged"):
        read_clip(tmp_path)


def streamed(path):
    return np.array([frame for _, frame in stream_video(path)])


def joined(path, *parts, gop=250):
    """A transport stream as `cat` makes it, whose clock starts again with each part."""

    def prepare(stream):
        stream.codec_context.gop_size = gop

    return write(path, b"".join(write_video(path, p, "libx264", prepare=prepare).read_bytes() for p in parts))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.mov"])
def test_a_cover_is_not_the_film(tmp_path, name):
    plain = write_video(tmp_path / "plain.mp4", FILM, "libx264")
    path = remux(plain, tmp_path / name, cover=film(1, 96, 96)[0])
    assert_same_film(read_clip(path), FILM)
    assert_same_film(streamed(path), FILM)
    assert misread_by_first_release("video", path)


def test_a_picture_that_changes_shape_keeps_its_proportions(tmp_path):
    wide, narrow = film(12), film(12, seed=9)[:, :, 20:44]
    bordered = np.pad(narrow, ((0, 0), (0, 0), (20, 20), (0, 0)))
    turned = joined(tmp_path / "a.ts", wide, narrow)
    assert_same_film(read_clip(turned), np.concatenate([wide, bordered]))
    assert_same_film(streamed(turned), np.concatenate([wide, bordered]))
    assert_same_film(read_clip(joined(tmp_path / "b.ts", narrow, wide)), np.concatenate([bordered, wide]))
    assert misread_by_first_release("video", turned)
    assert read_clip(tmp_path / "b.ts", 24).shape == (24, 24, 32, 3)
    sharper = joined(tmp_path / "c.ts", wide, film(12, 96, 128))
    assert_same_film(read_clip(sharper), np.concatenate([wide, wide]))


def test_one_frame_is_too_short(tmp_path):
    video = write_video(tmp_path / "one.mp4", FILM[:1], "libx264")
    folder = write_images(tmp_path / "frames", FILM[:1])
    whole = write_video(tmp_path / "whole.mp4", FILM)
    for read in (
        lambda: read_clip(video),
        lambda: streamed(video),
        lambda: read_depth(video),
        lambda: read_clip(folder),
        lambda: read_clip(folder / "1.png"),
        lambda: read_clip(whole, span=Span(0.3, 0.35)),
    ):
        with pytest.raises(ClipError, match="too short"):
            read()


@pytest.mark.parametrize("rates", [(30, 20), (20, 30), (30, 60, 30), (30, 24), (25, 30, 15), (30, 27)])
def test_a_changing_rate_gives_an_even_grid(rates):
    times = np.concatenate([2 * part + np.arange(2 * rate) / rate for part, rate in enumerate(rates)])
    shown = times[even_grid(times.round(3))]
    interval = times[-1] / (len(shown) - 1)
    assert min(abs(interval * rate - 1) for rate in rates) < 0.06
    assert np.abs(shown - interval * np.arange(len(shown))).max() < 1 / min(rates)  # it is on screen


@pytest.mark.parametrize("rate", [23.976, 29.97, 60, 240, 1000])
def test_a_constant_rate_keeps_each_frame_once(rate):
    assert even_grid((np.arange(500) / rate).round(3)).tolist() == list(range(500))


def test_a_burst_in_a_file_is_thinned(tmp_path):
    times = [0, 100, 200, 250, 300, 350, 400, 500, 600, 700, 800, 900]
    path = write_video(tmp_path / "a.mkv", FILM, "libx264", times=times)
    assert_same_film(read_clip(path), FILM[[0, 1, 2, 4, 6, 7, 8, 9, 10, 11]])
    assert misread_by_first_release("video", path)


def test_spans_of_a_transport_stream_skip_what_comes_before(tmp_path, monkeypatch):
    long = np.concatenate([film(40, seed=seed) for seed in range(15)])
    path, seen = joined(tmp_path / "a.mts", long, gop=25), []
    packets = container.Film.packets
    monkeypatch.setattr(
        container.Film, "packets", lambda *args: (seen.append(p) or p for p in packets(*args))
    )
    for start in (3, 249, 250, 251, 480, 590):
        seen.clear()
        assert_same_film(read_video(path, span=Span(start / 10, start / 10 + 1)), long[start : start + 10])
        assert len(seen) < 150
    restarting = joined(tmp_path / "b.ts", long[:200], long[200:], gop=25)
    for start in (50, 195, 300):
        assert_same_film(
            read_video(restarting, span=Span(start / 10, start / 10 + 1)), long[start : start + 10]
        )
    assert length("video", restarting) == pytest.approx(60, abs=0.3)


@pytest.mark.parametrize(
    ("colour", "others"),
    [
        ("img_{:05d}.jpg", ["flow_x_{:05d}.jpg", "flow_y_{:05d}.jpg"]),
        ("{}.jpg", ["x_{}.jpg", "y_{}.jpg"]),
        ("{:03d}.jpg", ["{:03d}.png"]),
        ("{}_rgb.png", ["{}_depth.png"]),
    ],
)
def test_other_pictures_beside_the_frames_are_left_out(tmp_path, colour, others):
    write_images(tmp_path, FILM, colour)
    write_images(tmp_path, film(1, 20, 20), "cover.jpg")
    for name in others:
        write_images(tmp_path, FILM[..., 0], name)
    assert_same_film(read_clip(tmp_path), FILM)
    assert misread_by_first_release("video", tmp_path)
    if len(others) == 1:
        np.testing.assert_array_equal(read_depth(tmp_path), FILM[..., 0])


@pytest.mark.parametrize(
    "names", [("left_{}.png", "right_{}.png"), ("cam1_{}.png", "cam2_{}.png"), ("{}_c1.png", "{}_c2.png")]
)
def test_two_colour_series_are_refused(tmp_path, names):
    for name in names:
        write_images(tmp_path, FILM, name)
    with pytest.raises(ClipError, match="several series of frames"):
        read_clip(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        [f"12-00-{n // 4:02d}_{n % 4 * 250:03d}" for n in range(12)],
        [f"{1305031102 + n / 4:.6f}" for n in range(12)],
        [f"shot {letter}" for letter in "abcdefghijkl"],
    ],
)
def test_frames_named_by_time_or_letter_are_one_series(tmp_path, names):
    assert_same_film(read_clip(write_images(tmp_path, FILM, numbers=names)), FILM)


def test_real_videos_match_opencv(shared):
    for name in ("isogd/train/001/M_00001.avi", "utd_mhad/RGB/a1_s1_t1_color.avi"):
        capture = cv2.VideoCapture(str(shared / name))
        with av.open(str(shared / name)) as container:
            expected = np.array([capture.read()[1] for _ in range(container.streams.video[0].frames)])
        assert_same_film(read_clip(shared / name), expected[..., ::-1], noise=2)


def test_a_longer_data_track_is_no_sign_of_truncation(shared):
    assert len(read_video(shared / "wlasl100/black/06477.mp4", 32)) == 23
