"""One network of paper 2's own person extractor. docs/extractors.md says how the three work together.

python -m gesture_jax.main --config configs/extractors.py:model=refinenet,size=small \\
    --workdir runs/extractor/refinenet --config.data.source=RAW

Options: model=refinenet|hourglass|pose3d, size=full|small, and dataset=, which is synthetic, my_labels
or the name of any other config.
"""

from ml_collections import ConfigDict

from gesture_jax.experiment.config import choose_options, load_settings
from gesture_jax.experiment.extractors.recipes import make_extractor_config
from gesture_jax.experiment.settings import Data
from gesture_jax.modalities.skeleton import Skeleton


def get_config(options: str = "") -> ConfigDict:
    model, size, dataset = choose_options(options, model="refinenet", size="full", dataset="utd_mhad")
    if dataset == "my_labels":
        data, skeleton = Data(builder="data_builders.my_labels.MyLabels", protocol="given"), Skeleton()
    else:
        other = load_settings("quickstart" if dataset == "synthetic" else dataset)
        data, skeleton = other.data, other.modalities.skeleton
    return make_extractor_config(model, size, data, skeleton)
