"""Converts between the API's timestamps and seconds since the epoch."""

from datetime import UTC, datetime

# What a status can hold, with room for arithmetic: the years 1970 to 9999.
LATEST = 253_402_300_799.0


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
