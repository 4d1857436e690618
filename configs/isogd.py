"""ChaLearn LAP IsoGD on the challenge's splits, by default with paper 1's four streams.

python -m gesture_jax.main --config configs/isogd.py --workdir runs/isogd --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.isogd.Isogd",
        protocol="official",
        streams="rgb+flow+depth+saliency",
    )
    config.data.mirror = "same"  # paper 1 mirrors every class
    return config
