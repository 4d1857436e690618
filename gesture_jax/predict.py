"""Labels new clips with a trained model, or finds the gestures in a long video or before a camera.

examples:
  gesture-jax predict --model runs/mine wave.mp4 more_clips/
  gesture-jax predict --model runs/mine --events meeting.mp4 --annotate labelled.mp4
  gesture-jax predict --model runs/mine --camera 0
  gesture-jax predict --model runs/utd --depth Depth/ --skeleton Skeleton/ --csv

A clip that cannot be used is named on standard error. The others go on, and the exit status is 1.
"""

import argparse
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gesture_jax import cli
from gesture_jax.errors import ClipError
from gesture_jax.formats.table import to_csv
from gesture_jax.inference.live.rules import Rules

if TYPE_CHECKING:
    from gesture_jax.inference.recognizer import Recognizer

log = logging.getLogger("gesture_jax.predict")

CLIP_COLUMNS = ("file", "label", "confidence")
EVENT_COLUMNS = ("file", "start", "end", "label", "confidence")
WELL_TRACKED = 0.5
RULES = ("threshold", "pause", "window", "ignore")

Result = tuple[dict[str, Any], str]  # as fields and as text


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = cli.make_parser("predict", __doc__)
    add = parser.add_argument
    add(
        "clips", nargs="*", type=Path, metavar="CLIP", help="a video, a folder of frames, or a folder of them"
    )
    add("--model", required=True, metavar="DIR", help="a work directory, or its model/")
    for kind in ("depth", "skeleton"):
        text = f"a {kind} recording, or a folder of them that are named like the clips"
        add(f"--{kind}", action="append", type=Path, default=[], metavar="PATH", help=text)
    add("--mirrored", action="store_true", help="the camera shows a mirror image, as selfie cameras may")
    add("--person-weights", default="", metavar="DIR", help="a folder with MediaPipe's networks")
    cli.add_plugin_option(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print a line of JSON for each clip or event")
    add("--csv", action="store_true", help="print a row of CSV for each clip or event")
    add = parser.add_argument_group("long videos and cameras").add_argument
    add("--events", action="store_true", help="list each video's gestures with their times")
    add("--camera", type=int, metavar="N", help="watch a camera until Ctrl-C; the first is 0")
    add("--annotate", type=Path, metavar="FILE", help="write a new video with the labels drawn in")
    add("--threshold", type=float, metavar="P", help=f"the confidence an event needs ({Rules.threshold})")
    add("--pause", type=float, metavar="S", help=f"seconds of stillness that end a gesture ({Rules.pause})")
    add("--window", type=float, metavar="S", help=f"seconds that a gesture usually takes ({Rules.window})")
    add(
        "--ignore",
        action="append",
        metavar="CLASS",
        help="never report this class, like one named background",
    )
    args = parser.parse_intermixed_args(argv)

    camera, sensors = args.camera is not None, args.depth or args.skeleton
    args.events |= camera
    args.rules = {name: value for name in RULES if (value := getattr(args, name)) is not None}
    if camera == bool(args.clips or sensors):
        parser.error("give clips or --camera, one of the two")
    if args.events and sensors:
        parser.error("--events reads videos only")
    if not args.events and (args.rules or args.annotate):
        parser.error(f"--{next(iter(args.rules), 'annotate')} needs --events or --camera")
    if args.annotate and (len(args.clips) > 1 or any(path.is_dir() for path in args.clips)):
        parser.error("--annotate takes a single video")
    return args


def _label(recognizer: Recognizer, clip: Mapping[str, Any], file: str, mirrored: bool) -> Iterator[Result]:
    result = recognizer.predict(**clip, mirrored=mirrored)
    if result.absent:
        log.warning("%s: nothing to read for %s; using the other streams", file, ", ".join(result.absent))
    if result.tracked is not None and result.tracked < WELL_TRACKED:
        log.warning("%s: the performer was seen in only %.0f%% of the frames", file, 100 * result.tracked)
    top = [{"label": label, "confidence": confidence} for label, confidence in result.top]
    best, *others = (f"{label} {confidence:.1%}" for label, confidence in result.top[:3])
    yield (
        {**top[0], "top": top, "absent": result.absent, "tracked": result.tracked},
        f"{best} (then {', '.join(others)})",
    )


def _watch(recognizer: Recognizer, footage: Any, rules: Rules, args: argparse.Namespace) -> Iterator[Result]:
    for event in recognizer.watch(footage, rules, args.annotate, args.mirrored):
        fields = asdict(event) | {"start": round(event.start, 3), "end": round(event.end, 3)}
        yield fields, f"{event.start:.1f}-{event.end:.1f} s {event.label} {event.confidence:.1%}"


def _print(args: argparse.Namespace, fields: Mapping[str, Any], text: str) -> None:
    if args.csv:
        columns = EVENT_COLUMNS if args.events else CLIP_COLUMNS
        print(to_csv(columns, [[fields[name] for name in columns]]).partition("\n")[2], end="", flush=True)
    else:
        print(json.dumps(fields) if args.json else f"{fields['file']}: {text}", flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    args = _parse(argv)
    rules = Rules(**args.rules)

    from gesture_jax.cli.new_clips import find_new_clips
    from gesture_jax.inference.recognizer import Recognizer

    given = {"video": args.clips, "depth": args.depth, "skeleton": args.skeleton}
    clips: Sequence[Mapping[str, Any]] = find_new_clips(given) or [{"video": args.camera}]
    cli.keep_compiled_programs()
    cli.run_plugins(args.plugin)
    recognizer = Recognizer.load(args.model, args.person_weights)
    recognizer.streams_for(*{kind for clip in clips for kind in clip})
    if recognizer.manifest.synthetic:
        log.warning("This model was trained on synthetic clips; its labels for real ones mean little.")
    if args.camera is not None:
        log.info("Watching camera %d. Ctrl-C stops.", args.camera)
    if args.csv:
        print(to_csv(EVENT_COLUMNS if args.events else CLIP_COLUMNS, []), end="")
    failed = False
    for clip in clips:
        first = next(iter(clip.values()))
        file = f"camera {first}" if isinstance(first, int) else os.fsencode(first).decode(errors="replace")
        results = (
            _watch(recognizer, first, rules, args)
            if args.events
            else _label(recognizer, clip, file, args.mirrored)
        )
        try:
            for fields, text in results:
                _print(args, {"file": file, **fields}, text)
        except ClipError as error:
            log.error("error: %s: %s", file, error)
            failed = True
    return int(failed)


if __name__ == "__main__":
    cli.run(main)
