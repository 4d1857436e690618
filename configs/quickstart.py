"""One stream of each network family on synthetic clips: a few minutes on a CPU, with no download.

python -m gesture_jax.main --config configs/quickstart.py --workdir runs/quickstart
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import make_config


def get_config(options: str = "") -> ConfigDict:
    config = make_config(
        options,
        builder="data_builders.synthetic.Synthetic",
        protocol="cross_subject",
        streams="flow+depth+parts+skeleton",
        size="small",
    )
    config.refit = False
    for stream in config.streams.values():
        stream.train.epochs = 15
        stream.train.min_steps = 250
    return config
