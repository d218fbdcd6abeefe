"""The way a command gives up."""


class CannotRun(Exception):
    """Its text is one sentence with the cause and the remedy, safe to log and to print. It means exit 2."""
