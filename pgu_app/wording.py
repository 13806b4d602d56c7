"""Counts in sentences."""


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def counted_as(count: int, one: str, several: str) -> str:
    """For words that change by more than an s, such as "is" and "are"."""
    return f"{count:,} {one if count == 1 else several}"
