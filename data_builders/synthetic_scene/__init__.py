"""Synthetic recordings of an articulated figure that gestures, rendered from a seed."""

from data_builders.synthetic_scene.gestures import GESTURES, MIRRORED
from data_builders.synthetic_scene.scene import Scene

__all__ = ["GESTURES", "MIRRORED", "Scene"]
