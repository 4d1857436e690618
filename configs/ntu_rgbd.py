"""NTU RGB+D 60, by default with paper 2's three streams from RGB.

Protocols: cross_view, cross_subject and cross_view_daily.

python -m gesture_jax.main --config configs/ntu_rgbd.py --workdir runs/ntu_rgbd --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.ntu_rgbd.NtuRgbd",
        protocol="cross_view",
        streams="person+parts+pose",
    )
    config.modalities.skeleton.layout = "kinect_v2"
    return config
