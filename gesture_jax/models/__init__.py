"""The networks, as Flax Linen modules, and the import of pretrained weights."""
