"""StableHLO, through `jax.export`."""

import jax

from gesture_jax.inference.exporting.programs import Exportable

_PATH_FILTER = "jax_hlo_source_file_canonicalization_regex"


def to_stablehlo(program: Exportable) -> dict[str, bytes]:
    """By file suffix: the module as portable bytecode, and the same wrapped for `jax.export.deserialize`."""
    anywhere = [jax.export.DisabledSafetyCheck.platform()]  # the module holds no platform's custom calls
    exporter = jax.export.export(jax.jit(jax.vmap(program.single())), disabled_checks=anywhere)
    before = getattr(jax.config, _PATH_FILTER)
    jax.config.update(_PATH_FILTER, r".*[/\\]")  # keeps this machine's folders out of the source locations
    try:
        exported = exporter(program.batch_of(*jax.export.symbolic_shape("batch")))
    finally:
        jax.config.update(_PATH_FILTER, before)
    return {".mlirbc": exported.mlir_module_serialized, ".jaxexport": bytes(exported.serialize())}
