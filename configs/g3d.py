"""G3D, by default with paper 2's three streams from RGB. Protocols: cross_subject and random_splits.

python -m gesture_jax.main --config configs/g3d.py --workdir runs/g3d --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.g3d.G3d",
        protocol="cross_subject",
        streams="person+parts+pose",
    )
    config.modalities.skeleton.layout = "kinect_v1"
    return config
