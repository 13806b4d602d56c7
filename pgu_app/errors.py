"""The errors that reach users as a message."""

from collections.abc import Iterator
from contextlib import contextmanager


class Refusal(ValueError):
    """The work cannot be done as asked. The message names the cause and the fix."""


class Diverged(Refusal):
    """Training left the loss or the weights infinite."""


class Stopped(Exception):
    """The user asked the running job to stop."""


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Turn whatever a library raises on the user's input into a refusal that keeps its cause."""
    try:
        yield
    except (Refusal, Stopped):
        raise
    except Exception as error:
        raise Refusal(f"{message} ({describe(error)})") from error
