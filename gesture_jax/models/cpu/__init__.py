"""The layers' operations for a CPU: float32 kernels that Numba compiles and XLA calls."""
