"""Errors that are the user's to mend. The command prints them with no traceback."""


class PoolgateError(Exception):
    """Something failed. The message names the cause and the remedy."""

    exit_status = 1


class UsageError(PoolgateError):
    """The command line or the policy is wrong."""

    exit_status = 2
