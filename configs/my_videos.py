"""Your own recordings: a folder of clips for each class, or a CSV file. See docs/my_videos.md.

python -m gesture_jax.main --config configs/my_videos.py --workdir runs/mine --config.data.source=FOLDER
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.my_videos.MyVideos",
        protocol="auto",
        streams="auto",
        recipe="best",
    )
    config.data.mirror = "auto"
    for stream in config.streams.values():
        stream.mirror = True
    return config
