"""Logging that cannot carry a credential.

The text of an exception, and the debug output of a library, may quote a Secret. So only our own
messages are logged, and a traceback keeps its frames and its type but loses its text.
"""

import logging
import sys
import threading
import time
import traceback
from types import TracebackType

from pythonjsonlogger.json import JsonFormatter

_OWN = "credhealer"
_RECORD_FIELDS = frozenset(vars(logging.makeLogRecord({})))
# A library that retries logs at every try, and without its text each line says the same.
_REPEAT_INTERVAL = 600.0
_MOST_REMEMBERED = 1000


def _frames(error: BaseException) -> str:
    places = [f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(error.__traceback__)]
    return f"{type(error).__name__} at {' < '.join(reversed(places))}"


def _withheld(record: logging.LogRecord) -> str:
    library = record.name.partition(".")[0]
    return (
        f"{library} logged a message in {record.funcName} at {record.pathname}:{record.lineno}, withheld "
        f"because it may quote a Secret; repeats are left out for {_REPEAT_INTERVAL / 60:.0f} minutes"
    )


class _Scrubber(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        is_own = record.name.partition(".")[0] == _OWN
        message = record.getMessage() if is_own else _withheld(record)
        if record.exc_info and record.exc_info[1]:
            message = f"{message}: {_frames(record.exc_info[1])}"
        if not is_own and self._is_repeat(message):
            return False
        record.msg = message if message.isprintable() else repr(message)
        record.args = record.exc_info = record.exc_text = record.stack_info = None
        for attached in vars(record).keys() - _RECORD_FIELDS:
            delattr(record, attached)  # the JSON formatter would print whatever a library has added
        return True

    def _is_repeat(self, message: str) -> bool:
        now = time.monotonic()
        if now < self._quiet_until.get(message, now):
            return True
        if len(self._quiet_until) >= _MOST_REMEMBERED:
            self._quiet_until.clear()
        self._quiet_until[message] = now + _REPEAT_INTERVAL
        return False


def _log_crash(_kind: type[BaseException], error: BaseException | None, _at: TracebackType | None) -> None:
    logging.getLogger(_OWN).critical("stopped by an unexpected error", exc_info=error)


def configure(level: str, log_format: str) -> None:
    formatter: logging.Formatter
    if log_format == "json":
        fields = ["asctime", "levelname", "name", "message"]
        renamed = {"asctime": "time", "levelname": "level", "name": "logger"}
        formatter = JsonFormatter(fields, rename_fields=renamed)
    else:
        formatter = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s")
    formatter.converter = time.gmtime
    formatter.default_time_format, formatter.default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    handler.addFilter(_Scrubber())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger(_OWN).setLevel(level.upper())
    sys.excepthook = _log_crash
    threading.excepthook = lambda crash: _log_crash(crash.exc_type, crash.exc_value, None)
    sys.unraisablehook = lambda lost: logging.getLogger(_OWN).error("ignored", exc_info=lost.exc_value)
    logging.captureWarnings(True)
