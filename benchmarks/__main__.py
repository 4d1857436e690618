"""Times us beside our peers on this hardware: the training steps, and each part that is given its input.

python -m benchmarks [--utd FOLDER] [--isogd FOLDER] [--mediapipe PYTHON]

docs/results.md says how to run one part alone, and how to install the peers.
"""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--utd", type=Path, help="UTD-MHAD, for the input pipeline")
parser.add_argument("--isogd", help="IsoGD, for building paper 1's modalities; needs OpenCV's contrib build")
parser.add_argument("--mediapipe", help="a Python with MediaPipe, for the person extractor; needs --utd")
args = parser.parse_args()

parts = [["steps"]]
if args.utd:
    parts.append(["input_pipeline", str(args.utd)])
if args.isogd:
    parts.append(["paper1_build", args.isogd])
if args.utd and args.mediapipe:
    parts.append(["person", "--peer", args.mediapipe, *map(str, sorted(args.utd.rglob("*_color.avi")))])
for name, *arguments in parts:
    print(f"\n## {name}\n", flush=True)
    if code := subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]):
        sys.exit(code)
