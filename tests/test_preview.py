import cv2
import numpy as np
import pytest

from gesture_jax import preview
from gesture_jax.errors import UserError
from gesture_jax.formats.video import read_video
from gesture_jax.report.sheet import HEIGHT, TITLE_HEIGHT, draw_panels, write_film


def test_a_real_clip_shows_every_modality(shared, tmp_path):
    clip = shared / "utd_mhad/RGB/a1_s1_t1_color.avi"
    panels = draw_panels(clip, None, "")
    assert list(panels) == ["rgb", "flow", "saliency", "person", "parts", "pose", "hands"]
    assert all(frames.any(axis=(1, 2, 3)).all() for frames in panels.values())
    write_film(tmp_path / "sheet.mp4", panels)
    film = read_video(tmp_path / "sheet.mp4")
    assert len(film) == len(read_video(clip, 64))
    assert np.abs(film[:, TITLE_HEIGHT:, :200].astype(int) - panels["rgb"][:, :, :200]).mean() < 6


def test_an_empty_scene_still_shows_the_other_modalities(tmp_path, caplog):
    (folder := tmp_path / "frames").mkdir()
    for index in range(2):
        cv2.imwrite(str(folder / f"{index}.png"), np.full((64, 64, 3), 90, np.uint8))
    preview.main([str(folder), "--out", str(tmp_path / "sheet.png")])
    assert cv2.imread(str(tmp_path / "sheet.png")).shape == (TITLE_HEIGHT + 2 * HEIGHT, 3 * HEIGHT, 3)
    assert "no person was found" in caplog.text


def test_the_clip_is_never_overwritten(tmp_path):
    (clip := tmp_path / "clip.mp4").write_bytes(b"mine")
    with pytest.raises(UserError, match="is an input"):
        preview.main([str(clip), "--out", str(clip)])
    assert clip.read_bytes() == b"mine"
