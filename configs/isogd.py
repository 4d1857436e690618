"""ChaLearn LAP IsoGD on the challenge's splits, by default with paper 1's four streams.

With recipe=best it also reads the hands.

python -m gesture_jax.main --config configs/isogd.py --workdir runs/isogd --config.data.source=RAW
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import choose_options, make_config


def get_config(options: str = "") -> ConfigDict:
    _, recipe, _ = choose_options(options, streams="", recipe="paper", size="")
    config = make_config(
        options,
        builder="data_builders.isogd.Isogd",
        protocol="official",
        streams="rgb+flow+depth+saliency" + "+holistic" * (recipe == "best"),
    )
    config.data.mirror = "same"  # paper 1 mirrors every class
    return config
