"""Your own recordings: a folder of clips for each class, or a CSV file. See docs/my_videos.md.

python -m gesture_jax.main --config configs/my_videos.py --workdir runs/mine --config.data.source=FOLDER
"""

import jax
from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.my_videos.MyVideos",
        protocol="auto",
        streams="pose+person",
        recipe="best",
        size="small" if jax.default_backend() == "cpu" else "full",
    )
    for stream in config.streams.values():
        stream.mirror = True  # has no effect until data.mirror says how the classes mirror
    return config
