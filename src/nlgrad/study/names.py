"""Looks up names as people type them."""

import difflib
import re
from collections.abc import Collection

from nlgrad._errors import SettingError


def canonical_name(typed: str, known: Collection[str], kind: str) -> str:
    """Return the known name that differs from ``typed`` only in case and separators, or raise."""
    by_letters = {_letters(name): name for name in known}
    if match := by_letters.get(_letters(typed)):
        return match
    close = difflib.get_close_matches(_letters(typed), by_letters, n=1)
    guess = f" Did you mean {by_letters[close[0]]}?" if close else ""
    raise SettingError(f"There is no {kind} {typed!r}.{guess} Choose from: {', '.join(known)}.")


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
