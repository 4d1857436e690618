"""The peers of our input pipeline: PyTorch datasets over folders of JPEG frames, or one .npy file a clip.

They draw frames and crops with our own functions, so that both sides do the same work.
"""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from gesture_jax.modalities.flow import FlowPixels
from gesture_jax.transforms import spatial, temporal
from gesture_jax.transforms.keypoints import Keypoints
from gesture_jax.transforms.modality import Modality
from gesture_jax.transforms.pixels import Pixels
from gesture_jax.transforms.sampler import Sampler
from gesture_jax.transforms.sampling import Snippets, Track, Volume

QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 92]  # as ours


def dump(frames: np.ndarray, content: Modality, folder: Path) -> list[list[str]]:
    """Writes a clip as the peers read it, and returns each frame's files. Flow has one for x and one for y.

    Depth and parts are written as the network sees them, in 8 bits, so the peers need not convert them.
    """
    folder.mkdir(parents=True)
    if not isinstance(content, Pixels):
        np.save(folder / "joints.npy", frames)
        return [[str(folder / "joints.npy")]]
    files = []
    for number, frame in enumerate(content.levels(frames)):
        images = [frame[..., ::-1]] if frame.shape[-1] == 3 else list(frame.transpose(2, 0, 1))
        files.append([str(folder / f"{axis}_{number:05d}.jpg") for axis in range(len(images))])
        for path, image in zip(files[-1], images, strict=True):
            cv2.imwrite(path, np.ascontiguousarray(image), QUALITY)
    return files


class Clips(torch.utils.data.Dataset):
    def __init__(self, clips: list[list[list[str]]], sampler: Sampler) -> None:
        self.clips, self.sampler, self.rng = clips, sampler, np.random.default_rng(0)

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        mirror = self.rng.random() < 0.5 and self.sampler.twins[0] is not None
        return self.load(self.clips[index], mirror), 0

    def load(self, files: list[list[str]], mirror: bool) -> torch.Tensor:
        raise NotImplementedError

    @property
    def pixels(self) -> Pixels:
        assert isinstance(self.sampler.content, Pixels)
        return self.sampler.content

    def choose(self, files: list[list[str]]) -> tuple[list[str], Snippets | Volume]:
        sampling = self.sampler.sampling
        assert isinstance(sampling, Snippets | Volume)
        if isinstance(sampling, Snippets):
            indices = temporal.snippets(len(files), sampling.segments, sampling.stack, self.rng)
        else:
            indices = temporal.nearest(len(files), sampling.frames, sampling.time_jitter, self.rng)
        return [path for index in indices.ravel().tolist() for path in files[index]], sampling


class OpenCvClips(Clips):
    """As fast as we could write it: uint8, in the layout that needs no copy, to be normalised on the GPU."""

    def load(self, files: list[list[str]], mirror: bool) -> torch.Tensor:
        paths, sampling = self.choose(files)
        pixels, size = self.pixels, (sampling.size, sampling.size)
        mode = cv2.IMREAD_COLOR_RGB if pixels.channels == 3 else cv2.IMREAD_GRAYSCALE
        images = {path: np.asarray(cv2.imread(path, mode)) for path in set(paths)}
        height, width, *channels = images[paths[0]].shape
        top, left, height, width = spatial.random_box(height, width, sampling.scales, self.rng)
        clip = np.empty((len(paths), *size, *channels), np.uint8)
        for path, out in zip(paths, clip, strict=True):
            part = images[path][top : top + height, left : left + width]
            cv2.resize(part, size, out, interpolation=pixels.interpolation)
            if mirror:
                cv2.flip(out, 1, out)
        if mirror and isinstance(self.pixels, FlowPixels):
            np.invert(clip[::2], out=clip[::2])
        return torch.from_numpy(clip)


class PillowClips(Clips):
    """The usual way, as with torchvision's transforms: Pillow, then normalised floats with channels first."""

    def load(self, files: list[list[str]], mirror: bool) -> torch.Tensor:
        paths, sampling = self.choose(files)
        smooth = self.pixels.interpolation == cv2.INTER_LINEAR
        method = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        images = {path: Image.open(path) for path in set(paths)}
        top, left, height, width = spatial.random_box(*images[paths[0]].size[::-1], sampling.scales, self.rng)
        box, size = (left, top, left + width, top + height), (sampling.size, sampling.size)
        crops = [images[path].resize(size, method, box) for path in paths]
        if mirror:
            crops = [crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for crop in crops]
        clip = np.stack([np.atleast_3d(np.asarray(crop)) for crop in crops])
        if mirror and isinstance(self.pixels, FlowPixels):
            np.invert(clip[::2], out=clip[::2])
        values = torch.from_numpy(clip).permute(0, 3, 1, 2).contiguous().float()
        return values.sub_(127.5).div_(127.5)


class JointClips(Clips):
    def __init__(self, clips: list[list[list[str]]], sampler: Sampler) -> None:
        super().__init__(clips, sampler)
        assert isinstance(sampler.content, Keypoints)
        self.layout = sampler.content.layout
        self.parents, self.twins = np.array(self.layout.parents), np.array(self.layout.twins)

    def load(self, files: list[list[str]], mirror: bool) -> torch.Tensor:
        sampling, joints = self.sampler.sampling, np.load(files[0][0])
        assert isinstance(sampling, Track)
        noise = self.rng.uniform(-1, 1, 13).astype(np.float32)
        positions = temporal.positions(len(joints), sampling.frames, sampling.time_jitter * noise[:3])
        before, after = joints[positions.astype(int)], joints[np.ceil(positions).astype(int)]
        track = before + (after - before) * (positions % 1).astype(np.float32)[:, None, None]
        bone = np.linalg.norm(track - track[:, self.parents], axis=-1).mean()
        track = (track - track[0, self.layout.root]) / bone
        if mirror:
            track = track[:, self.twins] * np.array([-1, 1, 1], np.float32)
        pose = track.mean(axis=0)
        gain = (1 + sampling.reach * noise[3:6]) * np.exp(sampling.reach * noise[6])
        offsets = sampling.offset * self.rng.standard_normal(pose.shape, np.float32)
        track = (track - pose) * gain + ((1 - sampling.centring) * pose + offsets)
        rotation, _ = cv2.Rodrigues(np.radians(sampling.degrees) * noise[7:10] * [1 / 3, 1, 1 / 3])
        track = track.reshape(-1, 3) @ (rotation * (1 + sampling.stretch * noise[10:])).astype(np.float32)
        return torch.from_numpy(track.reshape(sampling.frames, -1))
