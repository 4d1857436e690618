import cv2
import jax
import numpy as np
import pytest

from gesture_jax.formats.video import read_video
from gesture_jax.modalities import tvl1 as module
from gesture_jax.modalities.tvl1 import tvl1

HEIGHT, WIDTH = 27, 61  # three scales; tests share a size, because each size is compiled
GRID = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))).astype(np.float32)
INTERIOR = np.s_[..., 5:-5, 5:-5, :]


def texture(points=GRID, seed=0):
    """A sum of plane waves, which can be drawn exactly at any (x, y)."""
    rng = np.random.default_rng(seed)
    waves = np.sin(points @ rng.normal(0, 0.35, (2, 40)) + rng.uniform(0, 2 * np.pi, 40))
    return (128 + 9 * waves.sum(-1)).clip(0, 255).round().astype(np.uint8)


def shifted_clip(steps):
    return np.stack([texture(GRID - shift) for shift in np.cumsum([(0, 0), *steps], axis=0)])


def error(flow, truth):
    return np.linalg.norm(flow - truth, axis=-1)


def test_shifts_are_recovered_in_order():
    steps = [(0.4, 0), (0, -1.5), (-3, 2), (2.25, 0.75), (0, 0)]
    flow = tvl1(shifted_clip(steps))
    assert flow.shape == (5, HEIGHT, WIDTH, 2) and flow.dtype == np.float32
    for pair, step in zip(flow, steps, strict=True):
        assert error(pair[INTERIOR], step).mean() < 0.1


def test_rotation_with_zoom_is_recovered_at_the_first_frames_pixels():
    motion = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), angle=5, scale=1.05)
    moved = cv2.transform(GRID, motion)
    flow = tvl1(np.stack([texture(moved), texture(GRID)]))[0]
    assert error(flow[INTERIOR], (moved - GRID)[INTERIOR]).mean() < 0.15


def test_motion_boundaries_stay_sharp():
    frames = np.stack([texture(), texture()])
    frames[0, 6:21, 20:40] = frames[1, 6:21, 22:42] = texture(seed=1)[:15, :20]
    flow = tvl1(frames)[0]
    assert error(flow[8:19, 22:38], (2, 0)).mean() < 0.15
    assert error(flow[:, np.r_[:18, 44:WIDTH]], (0, 0)).mean() < 0.1


def test_real_texture_is_followed(shared):
    frame = read_video(shared / "isogd/train/001/M_00001.avi", short_side=60)[0]
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    flow = tvl1(np.stack([grey[y : y + HEIGHT, x : x + WIDTH] for x, y in ((10, 15), (8, 16))]))
    assert error(flow[INTERIOR], (2, -1)).mean() < 0.1


@pytest.mark.parametrize("frame", [texture(), np.zeros_like(texture()), np.full_like(texture(), 255)])
def test_still_frames_have_no_flow(frame):
    np.testing.assert_allclose(tvl1(np.stack([frame, frame])), 0, atol=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (2, 5)])
def test_tiny_frames(size):
    flow = tvl1(np.random.default_rng(0).integers(256, size=(3, *size), dtype=np.uint8))
    assert flow.shape == (2, *size, 2) and np.isfinite(flow).all()


def test_any_length_runs_one_program():
    frames = shifted_clip([(0.5, 0)] * 7)
    tvl1(frames[:2])
    programs = module._batch_flow._cache_size()
    for length in (3, 4, 8):
        assert len(tvl1(frames[:length])) == length - 1
    assert module._batch_flow._cache_size() == programs


def test_batches_of_an_accelerator_keep_pairs_apart(monkeypatch):
    frames = shifted_clip([(0.3, 0), (-1, 0.5), (0, 0), (0.5, 0.5)])[:, :16]
    noise = np.random.default_rng(0).integers(256, size=frames[:2].shape, dtype=np.uint8)  # slow to converge
    alone = tvl1(frames)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(module, "LARGEST_BATCH", 3)
    batched = tvl1(frames)
    assert error(batched, alone).mean() < 0.01
    np.testing.assert_array_equal(tvl1(np.concatenate([frames[:2], noise]))[0], batched[0])


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_lowers_for_accelerators(platform):
    frames = jax.ShapeDtypeStruct((5, 16, 16), np.uint8)
    exported = jax.export.export(module._batch_flow, platforms=[platform])(frames)
    assert exported.out_avals[0].shape == (4, 16, 16, 2)


def test_median_matches_opencv():
    rng = np.random.default_rng(0)
    images = np.float32([rng.normal(size=(300, 300)), rng.integers(2, size=(300, 300))])
    np.testing.assert_array_equal(jax.jit(module._median)(images), [cv2.medianBlur(x, 5) for x in images])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 8, 8), np.uint8), ((2, 8, 8, 3), np.uint8), ((2, 0, 8), np.uint8), ((2, 8, 8), np.float32)],
)
def test_other_input_is_refused(shape, dtype):
    with pytest.raises(ValueError, match="two or more grey uint8 frames"):
        tvl1(np.zeros(shape, dtype))
