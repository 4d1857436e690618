"""SHREC'17 Track's hand skeletons, on the official lists. Protocols: 14_gestures and 28_gestures.

python -m gesture_jax.main --config configs/shrec17.py --workdir runs/shrec17 --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.shrec17.Shrec17",
        protocol="14_gestures",
        streams="skeleton",
        recipe="best",
    )
    config.modalities.skeleton.layout = "shrec22"
    return config
