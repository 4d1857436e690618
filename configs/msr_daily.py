"""MSRDailyActivity3D, by default with paper 2's three streams. Protocols: cross_subject and random_splits.

python -m gesture_jax.main --config configs/msr_daily.py --workdir runs/msr_daily --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.msr_daily.MsrDaily",
        protocol="cross_subject",
        streams="person+parts+pose",
    )
    config.modalities.skeleton.layout = "kinect_v1"
    return config
