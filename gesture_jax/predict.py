"""Labels new clips with a trained model.

examples:
  gesture-jax predict --model runs/utd wave.mp4 clap.mp4
  gesture-jax predict --model runs/utd --depth a1_s2_t1_depth.mat --skeleton a1_s2_t1_skeleton.mat
"""

import json
import logging
from collections.abc import Sequence

from gesture_jax import cli
from gesture_jax.errors import ClipError

log = logging.getLogger("gesture_jax.predict")


def main(argv: Sequence[str] | None = None) -> int:
    parser = cli.make_parser("predict", __doc__)
    parser.add_argument("clips", nargs="*", metavar="CLIP", help="a video of one gesture")
    parser.add_argument("--model", required=True, metavar="DIR", help="a work directory, or its model/")
    parser.add_argument("--depth", metavar="FILE", help="the depth frames of a single clip")
    parser.add_argument("--skeleton", metavar="FILE", help="the sensor's joints of a single clip")
    parser.add_argument("--person-weights", default="", metavar="DIR", help="a folder with BlazePose's files")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each clip")
    args = parser.parse_args(argv)
    sensor = args.depth or args.skeleton
    if not (args.clips or sensor) or (sensor and len(args.clips) > 1):
        parser.error("give any number of videos, or one clip's files with --depth or --skeleton")

    from gesture_jax.inference.recognizer import Recognizer

    cli.keep_compiled_programs()
    recognizer = Recognizer.load(args.model, args.person_weights)
    if recognizer.manifest.synthetic:
        log.warning("This model was trained on synthetic clips; its labels for real ones mean little.")
    failed = False
    for video in args.clips or [None]:
        file = video or sensor
        try:
            result = recognizer.predict(video, depth=args.depth, skeleton=args.skeleton)
        except ClipError as error:
            log.error("error: %s: %s", file, error)
            failed = True
            continue
        if result.absent:
            log.warning("%s: no input for %s; using the other streams", file, ", ".join(result.absent))
        top = [{"label": label, "confidence": confidence} for label, confidence in result.top]
        line = json.dumps({"file": file, **top[0], "top": top})
        print(line if args.json else f"{file}: {result.label} ({result.confidence:.1%})", flush=True)
    return int(failed)


if __name__ == "__main__":
    cli.run(main)
