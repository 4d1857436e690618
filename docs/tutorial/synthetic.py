"""Renders stand-ins for the tutorial's phone videos, and the picture of its annotated video.

python docs/tutorial/synthetic.py               writes gestures/, new.mp4 and long.mp4 in the current folder
python docs/tutorial/synthetic.py labelled.mp4  writes labelled.jpg, twelve moments of that video
"""

import sys
from pathlib import Path

import av
import cv2
import numpy as np
from einops import rearrange

from data_builders.synthetic_scene import Scene
from gesture_jax.formats.video import Video, read_video

GESTURES = ("wave", "clap", "swipe_left")
RATE = 12


def take(subject: int, gesture: str, rest: float) -> Video:
    """One gesture, with `rest` seconds of stillness at either end."""
    still = round(rest * RATE)
    return np.pad(Scene(0, subject, gesture, 0).video(), [(still, still), (0, 0), (0, 0), (0, 0)], "edge")


def save(path: Path, video: Video) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file, av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", RATE, width=320, height=240)
        for frame in video:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())


def write_videos() -> None:
    for gesture in GESTURES:
        for subject in range(1, 11):
            save(Path(f"gestures/{gesture}/{subject}.mp4"), take(subject, gesture, rest=0.4))
    save(Path("new.mp4"), take(11, "wave", rest=0.4))
    save(Path("long.mp4"), np.concatenate([take(11, gesture, rest=1.5) for gesture in GESTURES]))


def write_picture(path: Path) -> None:
    video = read_video(path, 160)
    moments = video[np.linspace(0, len(video), 25, dtype=int)[1::2]]
    sheet = rearrange(moments, "(row column) h w c -> (row h) (column w) c", row=3)
    cv2.imwrite(str(path.with_suffix(".jpg")), sheet[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])


if __name__ == "__main__":
    write_picture(Path(sys.argv[1])) if sys.argv[1:] else write_videos()
