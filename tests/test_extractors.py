import json
import shutil
from dataclasses import replace
from functools import partial

import cv2
import jax
import numpy as np
import pytest
from recordings import build, write
from sklearn.metrics import confusion_matrix, jaccard_score

from data_builders.my_labels import MyLabels
from data_builders.my_videos import MyVideos
from data_builders.synthetic_scene import Scene
from gesture_jax import Recognizer, main
from gesture_jax.data.pool import produce_one
from gesture_jax.errors import ClipError, UserError
from gesture_jax.evaluation.fusers import UNCALIBRATED
from gesture_jax.experiment.config import load_settings
from gesture_jax.experiment.extractors import lifting
from gesture_jax.experiment.extractors.cameras import Cameras, as_h36m
from gesture_jax.experiment.extractors.joints import found
from gesture_jax.experiment.extractors.parts import overlaps
from gesture_jax.experiment.extractors.pictures import Picture, view
from gesture_jax.formats.readers import read_clip, read_skeleton
from gesture_jax.inference.manifest import Manifest
from gesture_jax.inference.saved_model import save_model
from gesture_jax.modalities.catalogue import Modalities
from gesture_jax.modalities.labelled import Labelled
from gesture_jax.modalities.learned.choice import keep_target
from gesture_jax.modalities.learned.files import MODELS, find_file
from gesture_jax.modalities.learned.networks import NETWORKS, Trained
from gesture_jax.modalities.learned.stages import hold_dropped
from gesture_jax.modalities.producer import Source
from gesture_jax.modalities.target_person import Person
from gesture_jax.models.hourglass import hourglass_small, read_joints
from gesture_jax.models.pose3d import Pose3D
from gesture_jax.models.pretrained import load_pretrained
from gesture_jax.models.refinenet import IMAGENET_MEAN, IMAGENET_STD, Backbone, refinenet_small
from gesture_jax.recipes.catalogue import stream_recipe
from gesture_jax.training.extractor_losses import Lifting
from gesture_jax.transforms.body import LAYOUTS, PALETTE, PARTS
from gesture_jax.transforms.spatial import Box

H36M = LAYOUTS["h36m"]
TINY = {
    "refinenet": partial(refinenet_small, depths=(1,), backbone_width=16, widths=(16,), pools=1),
    "hourglass": partial(hourglass_small, stacks=1, width=16, depth=1),
    "pose3d": partial(Pose3D, width=32),
}
SETTINGS = {
    "refinenet": {
        "extractor.pretrained": "",
        "extractor.size": 64,
        "extractor.patch": "56,32",
        "train.learning_rate": 0.007,
        "train.steps": 200,
    },
    "hourglass": {"extractor.size": 48},
    "pose3d": {"extractor.size": 2},
}


def write_clip(folder, subject):
    scene = Scene(0, subject, "wave", 0)
    for name in ("frames", "masks"):
        (folder / name).mkdir(parents=True)
    for index, parts in enumerate(scene.parts()[::5]):
        cv2.imwrite(str(folder / f"frames/{index}.png"), PALETTE[parts])
        cv2.imwrite(str(folder / f"masks/{index}.png"), parts)
    np.save(folder / "joints.npy", scene.pixels()[::5])
    np.save(folder / "skeleton.npy", scene.joints())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder of labels in `raw`, and in `extractor` three tiny networks that `main` trained on it."""
    root = tmp_path_factory.mktemp("extractor")
    for subject in range(1, 6):
        write_clip(root / "raw" / ("train" if subject > 1 else "test") / f"<b>{subject}", subject)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gesture_jax.experiment.settings.run_locally", build_in_this_process)
        for model in MODELS:
            patch.setitem(NETWORKS[model], "tiny", TINY[model])
            overrides = {"data.source": root / "raw", "data.dir": root / "data"}
            overrides |= {"extractor.network": "tiny", "train.steps": 60, "train.batch_size": 4}
            overrides |= {"train.learning_rate": 0.02, "labelled.size": 96} | SETTINGS[model]
            main.main([
                "--config", f"extractors:model={model},size=small,dataset=my_labels",
                "--workdir", str(root / "extractor" / model),
                *(f"--config.{key}={value}" for key, value in overrides.items()),
            ])  # fmt: skip
        yield root


def build_in_this_process(producer, jobs):
    for job in jobs:
        job.write(produce_one(producer, clip) for clip in job.fresh)


def test_each_network_learns_and_reports(trained):
    results = {m: json.loads((trained / "extractor" / m / "results.json").read_bytes()) for m in MODELS}
    assert results["refinenet"]["person_iou"] > max(0.6, results["refinenet"]["baseline"]["person_iou"])
    assert results["hourglass"]["pck"] > 0.3
    assert results["pose3d"]["mpjpe_mm"] < 150
    assert {result["labels"] for result in results.values()} == {"given"}
    page = (trained / "extractor/hourglass/report.html").read_text()
    assert "pck_wrists" in page and "&lt;b&gt;1" in page and "<b>" not in page


def test_the_three_networks_find_the_person_and_the_pose(trained):
    scene, person = Scene(0, 1, "wave", 0), Person(32, extractor=str(trained / "extractor"))
    inputs = {"video": Source.file(trained / "raw/test/<b>1/frames", read_clip)}
    _, target = loaded = person.extract(person.load(inputs))
    assert jaccard_score(scene.parts()[::5].ravel() > 0, target.parts.ravel() > 0) > 0.6
    height = np.ptp(scene.pixels()[0, :, 1])
    assert np.median(np.linalg.norm(target.pixels - scene.pixels()[::5], axis=-1)) < 0.1 * height
    assert (target.pose[:, H36M.joints.index("head"), 1] > 0.3).all()
    assert person.compute(loaded)["person"].shape == (len(target.pose), 32, 32, 3)


def test_a_model_carries_its_extractor(trained, tmp_path):
    person = Person(32, extractor=str(shutil.copytree(trained / "extractor", tmp_path / "extractor")))
    manifest = Manifest(
        dataset="mine", synthetic=False, classes=("a", "b"), mirrored=None, dtype="auto", fusion="logits",
        modalities=Modalities(person=person), sharpness={"pose": 1.0},
        streams={"pose": stream_recipe("pose", "paper", "small").stream},
    )  # fmt: skip
    example = manifest.streams["pose"].example(manifest.modalities)
    init = partial(manifest.classifier("pose").init, train=False)
    shapes = jax.eval_shape(init, jax.random.key(0), np.zeros((1, *example.shape), example.dtype))
    zeros, identity = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes), person.settings
    save_model(tmp_path / "model", manifest, {"pose": zeros}, UNCALIBRATED)
    shutil.rmtree(tmp_path / "extractor")
    model = shutil.move(tmp_path / "model", tmp_path / "moved")
    assert str(tmp_path) not in (model / "model.json").read_text()
    recognizer = Recognizer.load(model)
    assert recognizer.manifest.modalities.person.settings == identity
    assert recognizer.predict(trained / "raw/test/<b>1/frames").confidence == pytest.approx(0.5)
    (model / "extractor/pose3d.safetensors").write_bytes(b"other")
    with pytest.raises(UserError, match="checksum"):
        Recognizer.load(model)


def test_weights_count_by_content_and_are_checked(trained, tmp_path):
    for model in MODELS:
        shutil.copy(find_file(trained / "extractor", model), tmp_path)
    original, copy = (Person(extractor=str(folder)) for folder in (trained / "extractor", tmp_path))
    assert original.settings == copy.settings != Person().settings == {"size": 128}
    network = Trained.load(path := tmp_path / "pose3d.safetensors", "pose3d")
    replace(network, variables=jax.tree.map(lambda x: x * np.nan, network.variables)).save(path)
    assert original.settings != copy.settings
    with pytest.raises(UserError, match="not finite"):
        Trained.load(path, "pose3d")
    with pytest.raises(UserError, match="it is a pose3d"):
        Trained.load(path, "hourglass")
    replace(network, design=replace(network.design, network="pose3d")).save(path)
    with pytest.raises(UserError, match="do not fit"):
        Trained.load(path, "pose3d")
    path.unlink()
    with pytest.raises(UserError, match="model=pose3d"):
        copy.settings  # noqa: B018


def test_bad_labels_are_named_and_new_ones_are_noticed(tmp_path):
    write_clip(folder := tmp_path / "train/a", 1)

    def clip():
        return MyLabels.find_clips(str(tmp_path))[0]

    before = clip().inputs["video"].fingerprint()
    np.save(folder / "joints.npy", np.zeros((2, 14, 2)))
    assert clip().inputs["video"].fingerprint() != before
    assert "joints.npy has shape" in str(produce_one(Labelled(), clip()))
    (folder / "joints.npy").unlink()
    (folder / "frames/0.png").unlink()
    assert "masks" in str(produce_one(Labelled(), clip()))
    shutil.copytree(folder / "frames", folder / "masks", dirs_exist_ok=True)
    assert "grey levels" in str(produce_one(Labelled(), clip()))
    with pytest.raises(UserError, match="only the commands main and build"):
        load_settings("extractors")


def test_the_target_is_the_central_person_and_keeps_a_detached_hand():
    def stand(parts, x, scale=1):
        parts[:, 20 : 20 + 10 * scale, x : x + 10 * scale] = PARTS.index("head")
        parts[:, 20 + 10 * scale : 20 + 40 * scale, x : x + 10 * scale] = PARTS.index("torso")

    target = np.zeros((6, 120, 160), np.uint8)
    stand(target, 75)
    target[:, 30:34, 87:91] = PARTS.index("left_hand")
    target[2] = 0
    everyone = target.copy()
    stand(everyone, 5, scale=2)
    everyone[:, 100:110, 70:90] = PARTS.index("torso")  # furniture
    np.testing.assert_array_equal(keep_target(everyone), target)
    with pytest.raises(ClipError, match="no person"):
        keep_target(everyone[:, 100:])


def test_a_view_keeps_joints_on_their_parts():
    joints, mask, rng = np.zeros((17, 2)), np.zeros((90, 120), np.uint8), np.random.default_rng(0)
    for side, x in (("left", 80), ("right", 44)):
        joints[H36M.joints.index(f"{side}_wrist")] = x, 50
        mask[46:55, x - 4 : x + 5] = PARTS.index(f"{side}_hand")
    for _ in range(6):
        seen = view(Picture(PALETTE[mask], mask, joints), Box(10, 25, 85, 70), (120, 110), 20, rng)
        centre = np.argwhere(seen.mask == PARTS.index("left_hand")).mean(axis=0)[::-1]
        np.testing.assert_allclose(seen.joints[H36M.joints.index("left_wrist")], centre, atol=0.5)


def test_a_heat_map_is_read_between_cells_and_a_second_peak_ignored():
    y, x = np.mgrid[:16, :24] * 4 + 1.5
    heat = sum(w * np.exp(-((x - a) ** 2 + (y - b) ** 2) / 18) for w, a, b in ((3, 30.7, 20.2), (1, 80, 50)))
    points, confidence = jax.jit(read_joints)(np.log(heat + 1e-20)[None, :, :, None])
    np.testing.assert_allclose([*points[0, 0], confidence[0, 0]], [30.7, 20.2, 0.75], atol=0.1)


def test_the_smoothness_penalty_counts_an_arm_four_times():
    def penalty(joint):
        pose = np.zeros((1, 2, 17, 3))
        pose[0, 1, H36M.joints.index(joint), 0] = 0.1
        return jax.jit(Lifting(5.0).__call__)(pose, {"pose": pose})["loss"]

    expected = np.array([1, 2.5, 4]) * 5 / 17
    np.testing.assert_allclose([penalty(j) for j in ("head", "left_knee", "right_wrist")], expected, 1e-5)


def test_the_scores():
    truth, said = np.random.default_rng(0).integers(4, size=(2, 500))
    figures = overlaps(confusion_matrix(truth, said, labels=range(len(PARTS))))
    assert figures["miou"] == pytest.approx(jaccard_score(truth, said, labels=[1, 2, 3], average="macro"))
    assert figures["person_iou"] == pytest.approx(jaccard_score(truth > 0, said > 0))
    errors = np.zeros((4, 17))
    errors[:, H36M.joints.index("left_wrist")] = 0.1, 0.3, np.nan, 0.3
    assert found(errors, np.array([[True, False]] * 3 + [[False, False]]))["pck_wrists"] == 0.5


def test_a_dropped_joint_takes_its_nearest_sighting():
    points = np.arange(20.0).reshape(5, 2, 2)
    held = hold_dropped(points, np.array([[0, 1, 0, 0, 1], [0] * 5], bool).T)
    np.testing.assert_array_equal(held[:, 0], points[[1, 1, 1, 4, 4], 0])
    np.testing.assert_array_equal(held[:, 1], points[:, 1])


def test_kinect_skeletons_and_their_views_are_sided_like_the_synthetic_figure(shared):
    def handedness(joints):
        """Positive if the left shoulder is on the picture's right, as for someone who faces the camera."""
        left, right = (joints[..., H36M.joints.index(f"{side}_shoulder"), 0] for side in ("left", "right"))
        return set(np.sign(left - right).ravel())

    def bones(joints):
        return np.linalg.norm(joints - joints[..., H36M.parents, :], axis=-1)

    joints = as_h36m(
        read_skeleton(next((shared / "utd_mhad/Skeleton").glob("a1_s1_t1*"))), LAYOUTS["utd_mhad"]
    )
    cameras = Cameras(degrees=40, distance=0.3, build=0, other_trunk=0)
    views = cameras.vary(np.stack([joints] * 8), np.random.default_rng(0))
    assert handedness(joints) == handedness(views) == handedness(Scene(0, 1, "wave", 0).joints())
    np.testing.assert_allclose(np.sort(bones(views)), [np.sort(bones(joints))] * 8, atol=1e-6)


def test_the_backbone_is_timms_resnet(shared):
    reference, backbone = np.load(shared / "reference/timm_outputs.npz"), Backbone((2, 2, 2, 2))
    image = np.float32((reference["image"][None] - np.array(IMAGENET_MEAN)) / IMAGENET_STD)
    shapes = jax.eval_shape(partial(backbone.init, train=False), jax.random.key(0), image)
    variables = load_pretrained("timm/resnet18.a1_in1k", "resnet18", shapes).variables
    features = np.mean(jax.jit(partial(backbone.apply, train=False))(variables, image)[-1], axis=(0, 1, 2))
    np.testing.assert_allclose(features, reference["resnet18_features"].ravel(), atol=1e-3)


def test_the_lifter_learns_from_skeletons_with_gaps(tmp_path):
    joints = np.linspace(0, 1, 9)[:, None, None] + Scene(0, 1, "wave", 0).joints()[0]
    gaps = joints.copy()
    gaps[0], gaps[3:5], gaps[6, 2] = np.nan, np.nan, np.nan
    np.save(tmp_path / "a.npy", gaps)
    np.save(tmp_path / "b.npy", joints)
    table = write(tmp_path / "a.csv", "skeleton,label\na.npy,wave\nb.npy,clap")
    dataset = build(MyVideos, table, tmp_path, "skeleton")
    np.testing.assert_allclose(lifting._reader(dataset)("a.npy"), as_h36m(joints[1:], H36M), atol=1e-5)
    with pytest.raises(UserError, match="the layout has no head"):
        as_h36m(joints, LAYOUTS["coco17"])
