"""MediaPipe's own pose pipeline with masks, for person.py, which runs this under another Python.

For each path on standard input, it prints a line of JSON: the CPU seconds, the frames' size, and the wrists.
"""

import json
import sys
import time

import cv2
import mediapipe
import numpy as np

WRISTS = (15, 16)


def main() -> None:
    cv2.setNumThreads(1)
    # Smoothing would make the wrists lag, and ours is not meant to.
    with mediapipe.solutions.pose.Pose(enable_segmentation=True, smooth_landmarks=False) as pose:
        for path in sys.stdin:
            pose.reset()
            pose.process(np.zeros((8, 8, 3), np.uint8))  # the graph restarts before the clock does
            start, wrists, video = time.process_time(), [], cv2.VideoCapture(path.strip())
            while (frame := video.read()[1]) is not None:
                found = pose.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).pose_landmarks
                points = [
                    (found.landmark[i].x, found.landmark[i].y) if found else (np.nan,) * 2 for i in WRISTS
                ]
                wrists.append((np.array(points) * frame.shape[1::-1]).tolist())
            seconds, size = (
                time.process_time() - start,
                [video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)],
            )
            print(json.dumps({"seconds": seconds, "size": size, "wrists": wrists}), flush=True)


if __name__ == "__main__":
    main()
