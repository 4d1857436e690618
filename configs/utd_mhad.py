"""UTD-MHAD, by default with paper 2's three streams from RGB. Protocols: cross_subject and 8_fold.

python -m gesture_jax.main --config configs/utd_mhad.py:streams=depth+skeleton,size=small \\
    --workdir runs/utd --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.utd_mhad.UtdMhad",
        protocol="cross_subject",
        streams="person+parts+pose",
    )
    config.modalities.skeleton.layout = "utd_mhad"
    return config
