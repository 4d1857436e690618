"""Multi-modal gesture recognition on JAX and Flax."""
