"""Logging cannot carry a credential, whoever logs and however the process fails."""

import json
import subprocess
import sys

import pytest

from tests.samples import MARKER

PROGRAM = """
import asyncio, logging, sys, threading, warnings
from credhealer import logs

log_format, marker = sys.argv[1:]
logs.configure("debug", log_format)
own, library = logging.getLogger("credhealer.test"), logging.getLogger("library")

def fail():
    raise ValueError(marker) from KeyError(marker)

class Dying:
    def __del__(self):
        fail()

async def abandon_a_failure():
    asyncio.get_running_loop().call_soon(fail)
    await asyncio.sleep(0)

own.debug("a name with %s", "\\x1b[2J\\nforged")
try:
    fail()
except ValueError:
    own.exception("it failed")
library.setLevel("DEBUG")
library.debug("body: %s", marker)
library.error(marker, extra={"body": marker}, stack_info=True)
logging.getLogger("credhealer_lookalike").error(marker)
warnings.warn(marker)
Dying()
asyncio.run(abandon_a_failure())
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_each_failure_is_one_line_with_its_type_and_place_and_without_its_text(log_format):
    done = subprocess.run([sys.executable, "-c", PROGRAM, log_format, MARKER], capture_output=True, text=True)
    assert MARKER not in done.stderr + done.stdout
    assert "\x1b" not in done.stderr
    lines = done.stderr.splitlines()
    messages = [json.loads(line)["message"] for line in lines] if log_format == "json" else lines
    assert (done.returncode, len(messages)) == (1, 9)
    assert sum("ValueError at <string>:10" in message for message in messages) == 5


RETRIES = """
import logging, sys, time
from credhealer import logs

logs.configure("info", "text")
own, library = logging.getLogger("credhealer.test"), logging.getLogger("library.client")

def retry(second, error=None):
    time.monotonic = lambda: second
    library.error("try %s: %s", second, sys.argv[1], exc_info=error)

for second in range(140):
    retry(second)
own.info("ours")
own.info("ours")
library.error(sys.argv[1])
retry(141, KeyError(sys.argv[1]))
retry(599)
own.info("later")
retry(601)
"""


def test_a_withheld_line_names_its_library_and_place_and_does_not_repeat_for_minutes():
    done = subprocess.run([sys.executable, "-c", RETRIES, MARKER], capture_output=True, text=True, check=True)
    assert MARKER not in done.stderr
    messages = [line.split(maxsplit=2)[2] for line in done.stderr.splitlines()]
    retry, other = (
        f"library logged a message in {at}" for at in ("retry at <string>:10", "<module> at <string>:16")
    )
    assert [message.partition(",")[0] for message in messages] == [
        retry,
        "ours",
        "ours",
        other,
        retry,
        "later",
        retry,
    ]
    assert "KeyError" in messages[4]
