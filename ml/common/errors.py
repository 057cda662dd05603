"""Errors whose message is written for the user: it names the cause and the fix."""


class QuaysightError(Exception):
    """A wrong call, setting or stored file. The command line prints it and exits with 2."""


class BadInputError(QuaysightError):
    """One input cannot be used. It gets a refused or rejected row, and the rest of the batch continues."""
