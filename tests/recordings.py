"""Writes small recordings in the formats that the readers take."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np

from gesture_jax.data.dataset import build_dataset
from gesture_jax.data.pool import produce_one
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.skeleton import Skeleton


def film(count=12, height=48, width=64, seed=0):
    """A bright bar moves across a background that looks different under every turn and flip."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    background = np.stack([30 + 170 * x, 30 + 170 * y, np.full_like(x, 40 + 7 * seed % 150)], -1)
    bars = [np.exp(-(((x - (time + 0.5) / count) / 0.08) ** 2))[..., None] for time in range(count)]
    return np.array([background + (235 - background) * bar for bar in bars]).astype(np.uint8)


def write_video(path, frames, codec="mpeg4", pixels="yuv420p", times=None, audio=0, prepare=None, **muxing):
    """At 10 frames a second, or at `times` in milliseconds. `audio` is a sound track's length in seconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxing) as container:
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        stream = container.add_stream(codec, rate=10, options=quiet)
        context = stream.codec_context
        context.height, context.width = frames.shape[1:3]
        context.pix_fmt, context.bit_rate = pixels, 400 * frames.shape[1] * frames.shape[2] // 8
        if times is not None:
            context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        if audio:
            sound = container.add_stream("libopus" if path.suffix == ".webm" else "aac", 48000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, int(48000 * audio)), "f4"), "fltp", "mono")
            silence.rate, silence.pts = 48000, 0
            container.mux([*sound.encode(silence), *sound.encode()])
        for index, image in enumerate(frames):
            form = "rgb24" if image.ndim == 3 else "gray" if image.dtype == np.uint8 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), form)
            if stream.codec_context.colorspace == 1:
                frame = frame.reformat(format=pixels, dst_colorspace="ITU709")
            if times is not None:
                frame.pts, frame.time_base = times[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux(source, path, cover=None):
    """Copies a film's packets into another container, after a `cover` picture as a track of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        if cover is not None:
            still = new.add_stream("mjpeg", 10, height=len(cover), width=cover.shape[1], pix_fmt="yuvj420p")
        stream = new.add_stream_from_template(old.streams.video[0])
        if cover is not None:
            new.mux([*still.encode(av.VideoFrame.from_ndarray(cover, "rgb24")), *still.encode()])
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)
    return path


def write_images(folder, frames, name="{}.png", numbers=None):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in zip(numbers or range(1, len(frames) + 1), frames, strict=True):
        path = folder / name.format(number)
        path.write_bytes(cv2.imencode(path.suffix, frame[..., ::-1] if frame.ndim == 3 else frame)[1])
    return folder


def write(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def depth_frames(count=3, seed=0):
    return np.random.default_rng(seed).integers(800, 4000, (count, 12, 16)).astype(np.uint16)


def joint_frames(count=4, joints=20, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 3, (count, joints, 3)).round(4)


def msr_depth(frames):
    count, rows, columns = frames.shape
    body = (struct.pack(f"<{columns}i", *row) + b"\1" * columns for frame in frames for row in frame)
    return struct.pack("<3i", count, columns, rows) + b"".join(body)


def msr_skeleton(frames):
    """Each frame is a list of bodies."""
    lines = [f"{len(frames)} 20"]
    for bodies in frames:
        lines.append(str(40 * len(bodies)))
        lines += [f"{x} {y} {z} 1\r\n0.5 0.5 18752 0" for body in bodies for x, y, z in body]
    return "\r\n".join(lines) + "\r\n"


def ntu_skeleton(frames):
    """Each frame maps tracking ids to bodies."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for tracking_id, body in bodies.items():
            lines += [f"{tracking_id} 0 1 1 1 1 0 0.02 0.05 2", "25"]
            lines += [f"{x} {y} {z} 277 191 1036 519 -0.2 0.05 0.9 -0.1 2" for x, y, z in body]
    return "\r\n".join(lines) + "\r\n"


def g3d_skeleton(body):
    position = "<Position><X>{}</X><Y>{}</Y><Z>{}</Z></Position>".format
    joints = "".join(f"<Joint>{position(*joint)}</Joint>" for joint in body)
    slots = [
        f"<Skeleton>{position(9, 9, 9)}{inner}</Skeleton>" for inner in ("", f"<Joints>{joints}</Joints>")
    ]
    return f"<ArrayOfSkeleton>{''.join(slots)}</ArrayOfSkeleton>"


def action_points(*points):
    elements = (
        f"<ActionPoint><Action>{name}</Action><Frame>{frame}</Frame></ActionPoint>" for name, frame in points
    )
    return f"<ArrayOfActionPoint>{''.join(elements)}</ArrayOfActionPoint>"


class InProcess:
    """A runner that starts no workers, and keeps the ids of the clips that it had to make."""

    def __init__(self):
        self.made = []

    def __call__(self, producer, jobs):
        for job in jobs:
            self.made += [clip.id for clip in job.fresh]
            job.write(produce_one(producer, clip) for clip in job.fresh)


def build(builder, source, folder, *wanted, layout="h36m", **options):
    options.setdefault("runner", InProcess())
    return build_dataset(
        builder, str(source), folder, Modalities(skeleton=Skeleton(layout)), wanted, **options
    )


def stored(dataset, modality, clip_id):
    frames = dataset.records(modality)[clip_id]
    return frames[np.arange(len(frames))]


def assert_same_film(frames, expected, noise=5):
    assert frames.shape == expected.shape
    assert np.abs(frames.astype(float) - expected).reshape(len(frames), -1).mean(axis=1).max() < noise
