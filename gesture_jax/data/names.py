"""Names of classes, subjects and splits, in the spellings that people and spreadsheets give them."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

log = logging.getLogger(__name__)

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}
_FILLER = "(?:sets?|data|dataset|splits?|videos?|clips?|files|frames|samples|skeletons?)?"
_SPLIT = re.compile(f"{_FILLER}({'|'.join(_SPLITS)}){_FILLER}")


def as_text(name: str) -> str:
    """macOS stores an accent as a character of its own, and a file's name need not be valid text."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def folded(name: str) -> str:
    return as_text(name).casefold()


def split_named(name: str) -> str | None:
    """The split that a name such as Train, val or test_set stands for."""
    match = _SPLIT.fullmatch(re.sub(r"[\W\d_]", "", name.lower()))
    return _SPLITS[match[1]] if match else None


def _meaning(name: str) -> str:
    """The same for Swipe left and swipe_left, for 1, 01 and 1.0, and for s1 and S_01."""
    words = re.sub(r"(?<=[^\W_])[\s_-]+(?=[^\W_])", " ", folded(name).strip().replace("\u2019", "'"))
    words = re.sub(r"(?<=[^\W\d]) (?=\d)", "", words)
    return re.sub(r"(?<![\d.,])0+(?=\d)", "", re.sub(r"^([-+]?\d+)[.,]0{1,2}$", r"\1", words))


def spellings(names: Sequence[str], what: str) -> list[str]:
    """Each name in its commonest spelling. `what` they are, in the plural, is for the log."""
    if all(re.fullmatch(r"(\d+(\.0)?)?", name) for name in names):  # pandas writes whole numbers so
        names = [name.removesuffix(".0") for name in names]
    groups = defaultdict(list)
    counts = Counter(map(as_text, names))
    for name in sorted(counts, key=lambda name: (-counts[name], len(name), name)):
        groups[_meaning(name)].append(name)
    if merged := [group for group in groups.values() if len(set(map(folded, group))) > 1]:
        log.warning("These %s are taken to be one: %s.", what, _listed(merged))
    alike = defaultdict(list)
    for meaning, (name, *_) in groups.items():
        alike[re.sub(r"[\s.']", "", meaning) if re.search(r"[^\W\d]", meaning) else meaning].append(name)
    if apart := [group for group in alike.values() if len(group) > 1]:
        log.warning("These %s are kept apart; spell them alike if they are one: %s.", what, _listed(apart))
    chosen = {name: group[0] for group in groups.values() for name in group}
    return [chosen[as_text(name)] for name in names]


def _listed(groups: Sequence[Sequence[str]]) -> str:
    return "; ".join(" and ".join(map(repr, group)) for group in groups)
