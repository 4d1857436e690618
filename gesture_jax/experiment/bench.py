"""Measures the training step of an experiment's streams, on noise."""

import math
from dataclasses import replace
from statistics import median
from typing import Any

import jax

from gesture_jax.errors import UserError
from gesture_jax.experiment.settings import Settings
from gesture_jax.models.backend import portable
from gesture_jax.models.classifier import compute_dtype
from gesture_jax.training.flops import count_flops
from gesture_jax.training.program import TrainingStep
from gesture_jax.training.sharding import make_mesh
from gesture_jax.training.timing import Stepper, matrix_rate

CLASSES = 10  # for a dataset that does not list its own
TURNS = 3


class Bench:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._mesh = settings, make_mesh(settings.fsdp)
        self._classes = len(settings.data.builder_class.CLASSES) or CLASSES
        self._dtype = compute_dtype(settings.dtype)
        # The devices that JAX makes of a CPU share its cores.
        self._rate = matrix_rate(self._dtype) * (1 if jax.default_backend() == "cpu" else self._mesh.size)

    def machine(self) -> dict[str, Any]:
        return {
            "device": jax.devices()[0].device_kind,
            "devices": self._mesh.size,
            "dtype": self._dtype.name,
            "matrix_flops_per_s": self._rate,
        }

    def stream(self, name: str, batch_size: int | None, seconds: float) -> dict[str, Any]:
        program = self._settings.program(name, self._classes, self._mesh)
        if batch_size:  # each pass takes as many clips as before, at most
            passes = math.ceil(program.schedule.passes * batch_size / program.schedule.batch_size)
            program = replace(
                program, schedule=replace(program.schedule, batch_size=batch_size, passes=passes)
            )
        try:
            return self._measure(program, seconds)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise UserError(
                f"{name} does not fit in the device's memory. Lower --batch-size, or raise "
                f"--config.streams.{name}.train.passes."
            ) from error

    def _measure(self, program: TrainingStep, seconds: float) -> dict[str, Any]:
        stepper = Stepper(program, self._classes)
        compile_seconds = stepper.compile()
        memory = stepper.trace().lower().compile().memory_analysis()
        with portable(True):  # the work by the layers' definitions, however it is done
            flops = count_flops(stepper.trace().jaxpr)
        assert memory is not None
        jax.block_until_ready(stepper())
        step = median(stepper.seconds(seconds / TURNS) for _ in range(TURNS))
        return {
            "batch_size": program.batch_size,
            "passes": program.passes,
            "clips_per_s": program.batch_size / step,
            "step_s": step,
            "compile_s": compile_seconds,
            "flops_per_s": flops / step,
            "share_of_matrix_rate": flops / step / self._rate,
            "peak_bytes": memory.argument_size_in_bytes + memory.temp_size_in_bytes,  # the state is reused
        }
