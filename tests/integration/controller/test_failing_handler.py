"""An event whose handler fails is not lost."""

import sys

from e2e.local.wait import wait_for

# The operator, but reading a token fails for as long as the file `fail` exists in its folder.
FAULTY = """
import os
from credhealer.core import expiry

def read_token(token, read=expiry.read_token):
    if os.path.exists("fail"):
        open("failed", "w").close()
        raise MemoryError
    return read(token)

expiry.read_token = read_token
from credhealer.cli.main import main
main()
"""


def test_a_rotation_whose_handler_fails_is_handled_without_another_event(site):
    site.lease()
    site.start(program=(sys.executable, "-c", FAULTY))
    prod = site.linked()
    site.settle()

    (site.folder / "fail").touch()
    prod.rotate()
    wait_for((site.folder / "failed").exists, "the handler to fail")
    (site.folder / "fail").unlink()

    site.counts(prod.secret_name, 1)
    assert prod.link()
