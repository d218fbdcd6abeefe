"""Converts between the API's timestamps and seconds since the epoch."""

import re
from datetime import UTC, datetime

# What a status can hold, with room for arithmetic: the years 1970 to 9999.
LATEST = 253_402_300_799.0
_UNITS = {"y": 365 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds(timestamp: object) -> float | None:
    """Returns an RFC 3339 timestamp as seconds since the epoch, or None for any other value."""
    try:
        moment = datetime.fromisoformat(timestamp) if isinstance(timestamp, str) else None
    except ValueError:
        return None
    return bounded(moment.timestamp()) if moment and moment.tzinfo else None


def bounded(moment: float) -> float:
    return float(min(max(moment, 0.0), LATEST))


def rfc3339(moment: float) -> str:
    return datetime.fromtimestamp(bounded(moment), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(text: str) -> int:
    """Returns the seconds in such text as `1h30m`, whose form the caller has checked."""
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall(r"(\d+)(.)", text))


def spelt(length: float) -> str:
    """Returns those seconds in the largest unit up to a day that divides them, such as `90m`."""
    unit = next(one for one in "dhms" if int(length) % _UNITS[one] == 0)
    return f"{int(length) // _UNITS[unit]}{unit}"
