"""Errors that the commands show as one message, without a traceback."""


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class ClipError(UserError):
    """One clip cannot be used. A build skips it and records the message as the reason."""


class AccessError(ClipError):
    """The system did not deliver a clip's file. The next build tries again."""


class Preempted(Exception):
    """The run was asked to stop, and has saved its work. The same command resumes it."""

    EXIT_CODE = 75  # EX_TEMPFAIL

    def __str__(self) -> str:
        return "Preempted. Run the same command to resume."
