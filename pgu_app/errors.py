"""The errors that reach users as a message."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_SECRET = re.compile(r"hf_\w{20,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)")
_FULL_DISK = "No space left|Disk quota exceeded|not enough space on|unexpected pos |iostream error"


class Refusal(ValueError):
    """The work cannot be done as asked. The message names the cause and the fix."""


class Diverged(Refusal):
    """Training left the loss or the weights infinite."""


class Stopped(Exception):
    """The user asked the running job to stop."""


def _exhausted(error: BaseException, text: str) -> str:
    """Libraries written in Rust and C++ report these in their own types and words."""
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory", text):
        return (
            "The device ran out of memory. Set memory=low: a run resumes from its last stage. "
            "`pgu plan` shows what each step needs, and which batch to lower."
        )
    if re.search(_FULL_DISK, text):
        return (
            "The disk is full. Free some space and start again. A run resumes from its last stage."
        )
    return ""


def describe(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error)
    text = _SECRET.sub("[token]", " ".join(str(error).split()))
    return _exhausted(error, text) or f"{type(error).__name__}: {text[:400]}"


def log_fault(work: str, error: BaseException) -> None:
    """Unless it is a refusal. A message may hold a token, so only its cleaned form is logged."""
    if not isinstance(error, Refusal):
        frames = "".join(traceback.format_tb(error.__traceback__))
        logging.getLogger(__name__).error("%s failed: %s\n%s", work, describe(error), frames)


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Turn whatever a library raises on the user's input into a refusal that keeps its cause."""
    try:
        yield
    except Refusal, Stopped:
        raise
    except Exception as error:
        cause = _exhausted(error, str(error)) or f"{message} ({describe(error)})"
        raise Refusal(cause) from error
