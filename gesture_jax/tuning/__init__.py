"""Hyperparameter sweeps: one controller, which needs no JAX, and workers that each run trial after trial."""

from gesture_jax.tuning.space import Range

__all__ = ["Range"]
