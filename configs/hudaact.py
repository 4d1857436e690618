"""RGBD-HuDaAct, by default with paper 1's four streams.

Protocols: cross_subject, leave_one_subject_out and random_splits.

python -m gesture_jax.main --config configs/hudaact.py --workdir runs/hudaact --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    return make_config(
        options,
        builder="data_builders.hudaact.Hudaact",
        protocol="cross_subject",
        streams="rgb+flow+depth+saliency",
    )
