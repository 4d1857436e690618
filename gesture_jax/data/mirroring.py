"""Reads `data.mirror`, in which a user says what a mirror does to the classes."""

from collections.abc import Collection, Mapping

from gesture_jax.errors import UserError

AUTO = "auto"  # the classes that change are found in each network's training clips
_FORMS = "auto, off, same (no class changes), or the classes that change, as in left:right,write: (no twin)"


def parse_mirror(
    text: str, classes: Collection[str], default: Mapping[str, str] | None
) -> Mapping[str, str] | None:
    """The classes that change, as `GestureBuilder.MIRRORED` has them."""
    if text in ("", "off", "same", AUTO):
        return {"": default, "off": None, "same": {}, AUTO: {}}[text]
    mirrored: dict[str, str] = {}
    for pair in text.split(","):
        first, colon, second = (part.strip() for part in pair.partition(":"))
        if not (first and colon):
            raise UserError(f"data.mirror cannot hold {pair!r}. Write {_FORMS}.")
        for name, twin in {first: second, second: first}.items():
            if name and name not in classes:
                raise UserError(f"data.mirror names {name!r}, but the classes are {', '.join(classes)}.")
            if name and mirrored.setdefault(name, twin) != twin:
                raise UserError(f"data.mirror gives {name!r} two mirror images.")
    return mirrored
