"""Errors that the commands show as one message, without a traceback."""

import errno
import os
import re

_NOBODY = re.compile(r"\b(no person|no body|no hand|nobody|neither a person)\b")  # as the producers say it


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class ClipError(UserError):
    """One clip cannot be used. A build skips it and records the message as the reason."""


def shows_nobody(reason: str) -> bool:
    """Whether a ClipError's message, which builds store, says that the clip is sound but empty."""
    return bool(_NOBODY.search(reason))


class AccessError(ClipError):
    """The system did not deliver a clip's file. The next build tries again."""


class Preempted(Exception):
    """The run was asked to stop, and has saved its work. The same command resumes it."""

    EXIT_CODE = 75  # EX_TEMPFAIL

    def __str__(self) -> str:
        return "Preempted. Run the same command to resume."


def out_of_space(error: BaseException | str) -> int | None:
    """The error number, if a write found no room. Libraries in C++ pass on only the system's words for it."""
    if isinstance(error, UserError):
        return None
    codes = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
    return next((code for code in codes if os.strerror(code) in str(error)), None)


def explain(error: BaseException) -> str | None:
    """The message for an error that the user can fix. None for a bug, which needs its traceback."""
    if code := out_of_space(error):
        what = f" {error.filename}" if isinstance(error, OSError) and error.filename else ""
        return f"Cannot write{what}: {os.strerror(code)}. Make room, and run the same command to resume."
    return str(error) if isinstance(error, UserError | OSError) else None
