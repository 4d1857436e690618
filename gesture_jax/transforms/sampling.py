"""Every sampling, by the `kind` that configs and saved models give."""

from typing import Annotated, get_args

from pydantic import Field

from gesture_jax.transforms.joint_sampling import Motion, Track
from gesture_jax.transforms.modality import Frames
from gesture_jax.transforms.picture_sampling import Cloud, Snippets, Volume
from gesture_jax.transforms.vector_sampling import Vectors

__all__ = ["SAMPLINGS", "AnySampling", "Cloud", "Frames", "Motion", "Snippets", "Track", "Vectors", "Volume"]

_Union = Snippets | Volume | Cloud | Track | Motion | Vectors
AnySampling = Annotated[_Union, Field(discriminator="kind")]
SAMPLINGS = {sampling.kind: sampling for sampling in get_args(_Union)}
