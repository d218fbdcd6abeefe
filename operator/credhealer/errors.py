"""The error with which a command exits when it cannot run."""


class CannotRun(Exception):
    """Ends a command with exit code 2. Its text gives the cause and the remedy, and is safe to log."""
