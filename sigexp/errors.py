"""Errors that are the user's to fix, reported without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the file or key, the place and the remedy; commands exit 2."""


class NotApplicable(InputError):
    """A method cannot apply to this problem, or it is past a stated limit. Its trial is skipped."""


class RunBroken(Exception):
    """A run cannot go on, as on a full disk, but its folder can be resumed. Commands exit 1."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else all of them."""
    known = sorted(choices)
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "Remove it."
