import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from gesture_jax import Keypoints, Pixels
from gesture_jax.errors import UserError
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.warm_start import check_networks
from gesture_jax.modalities.catalogue import known_modalities
from gesture_jax.recipes.catalogue import RECIPES, SIZES

ROOT = Path(__file__).parents[1]


def test_overrides_take_the_type_of_their_leaf():
    overrides = {
        "seed": "3",
        "refit": "False",
        "streams.depth.sampling.scales": "(1, 0.5)",
        "data.source": "007",
    }
    settings = load_settings(f"{ROOT}/configs/utd_mhad.py:streams=depth+rgb_c3d,size=small", overrides)
    assert (settings.seed, settings.refit, settings.data.source) == (3, False, "007")
    assert settings.streams["depth"].sampling.scales == (1, 0.5)
    assert (settings.streams["rgb_c3d"].modality, settings.streams["rgb_c3d"].network) == ("rgb", "c3d_small")


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("utd", {}, "utd_mhad"),
        (f"{ROOT}/LICENSE", {}, "is not a config"),
        ("utd_mhad:stream=depth", {}, "streams, recipe, size"),
        ("utd_mhad:size=tiny", {}, "full, small"),
        ("utd_mhad:streams=dept", {}, "rgb, flow, depth"),
        ("utd_mhad:streams=pose_c3d", {}, "pose_lstm"),
        ("utd_mhad", {"data.sorce": "x"}, "source"),
        ("utd_mhad", {"data": "x"}, "is a group"),
        ("utd_mhad", {"seed.x": "1"}, "single value"),
        ("utd_mhad", {"seed": "one"}, "config.seed cannot be 'one'"),
        ("utd_mhad", {"dtype": "half"}, "'float32' or 'bfloat16'"),
        ("utd_mhad", {"data.protocol": "loso"}, "cross_subject, 8_fold"),
        ("utd_mhad", {"data.builder": "no.Such"}, "cannot import"),
        ("utd_mhad", {"streams.pose.network": "c3d"}, "lstm, lstm_small"),
        ("utd_mhad", {"streams.pose.train.batch_size": "0"}, "greater than or equal to 1"),
        ("utd_mhad", {"streams.pose.train.learning_rate": "nan"}, "finite"),
    ],
)
def test_a_mistake_is_refused_with_the_choices(config, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_settings(config, overrides)


def test_an_input_too_small_for_its_network_is_refused():
    with pytest.raises(UserError, match="inception_v3 cannot take input of shape"):
        check_networks(load_settings("utd_mhad:streams=rgb", {"streams.rgb.sampling.size": "64"}))


def test_a_mistake_on_the_command_line_gives_one_message_and_no_work(tmp_path):
    command = [
        sys.executable,
        "-m",
        "gesture_jax.main",
        "--config",
        "utd_mhad",
        "--workdir",
        tmp_path / "run",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1 and not done.stdout and not (tmp_path / "run").exists()
    assert "--config.data.source" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("book", RECIPES)
@pytest.mark.parametrize("size", SIZES)
def test_each_streams_samples_have_the_shape_that_its_network_is_built_for(size, book):
    settings = load_settings(f"quickstart:streams={'+'.join(known_modalities())},size={size},recipe={book}")
    tails = {"rgb": (3,), "person": (3,), "flow": (2,)}
    for name, recipe in settings.streams.items():
        sampler = recipe.sampler(settings.modalities, ["a", "b"], {})
        if isinstance(content := sampler.content, Pixels):
            frames = np.ones((3, 40, 50, *tails.get(name, ())), np.uint8)
        else:
            frames = np.ones(
                (
                    3,
                    *(
                        (len(content.layout.joints), 3)
                        if isinstance(content, Keypoints)
                        else (content.width,)
                    ),
                ),
                np.float32,
            )
        example = sampler.example(frames, 0, np.random.default_rng(0))["input"]
        assert jax.ShapeDtypeStruct(example.shape, example.dtype) == recipe.example(settings.modalities)


def test_only_the_full_paper_recipe_uses_tvl1_and_missing_weights_are_named():
    full, small = (load_settings(f"utd_mhad:streams=flow+depth,size={size}") for size in SIZES)
    assert (full.modalities.flow.method, small.modalities.flow.method) == ("tvl1", "dis")
    assert full.streams["depth"].started_from == "random weights (the paper starts from Sports-1M)"
    assert full.streams["flow"].trainable(full.modalities, 5, "float32").network.partial_bn


@pytest.mark.parametrize("network", ["lstm", "tcn_small"])
def test_a_network_of_the_first_release_can_replace_the_best_one(network):
    overrides = {"streams.pose.network": network, "streams.pose.sampling.centring": "0.3"}
    settings = load_settings("utd_mhad:streams=pose,recipe=best", overrides)
    stream = settings.streams["pose"]
    assert (stream.network, stream.sampling.centring) == (network, 0.3)
    (layers,) = stream.variable_shapes(settings.modalities, 5)["params"].values()
    assert layers["head"]["bias"].shape == (5,)
