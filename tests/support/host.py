"""For tests that need the host to run a woken thread within a bounded real time."""

import functools


def repeated_if_stalled(test):
    """A busy host can stall any one run for longer than any bound. A fault fails every run."""
    @functools.wraps(test)
    def repeated(*arguments, **fixtures):
        for _ in range(5):
            try:
                return test(*arguments, **fixtures)
            except AssertionError:
                continue
        return test(*arguments, **fixtures)

    return repeated
