"""What the package raises."""


class Error(Exception):
    """The input is bad or cannot be read."""


class UsageError(Error, ValueError):
    """An argument is wrong."""


class UnavailableError(Error):
    """The recording does not hold what was asked for, such as calls in SPE."""


class TraceWarning(UserWarning):
    """Something is missing from the results, such as lost trace or a binary's symbols."""
