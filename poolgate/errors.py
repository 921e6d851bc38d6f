"""Errors that are the user's to mend. The command prints them with no traceback."""


class PoolgateError(Exception):
    """Something failed. The message names the cause and the remedy."""

    exit_status = 1


class UsageError(PoolgateError):
    """The command line or the policy is wrong."""

    exit_status = 2


def on_one_line(error: Exception) -> str:
    """For a log or a table: HTCondor's tools spread their errors over several lines."""
    return " ".join(str(error).split())
