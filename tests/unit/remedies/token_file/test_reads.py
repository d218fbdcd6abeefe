"""What an agent reports of reads is a stored format, which fits on a Lease and names no file."""

import pytest

from credhealer.remedies.token_file.usage.reads import MOST_FILES, FileReads, Reads, decode, digest, encode

FILE = "credhealer-" + "0123456789abcdef" * 2


def test_a_report_keeps_its_form():
    text = encode(3600.5, [(digest(FILE), 12.7, 4000)])

    assert text == "1:255:DoTsimSbDP8="
    assert decode(text) == Reads(255, {digest(FILE): FileReads(12, 255)})


def test_the_most_files_leave_room_on_a_lease():
    runs = [(digest(str(number)), 1, 50) for number in range(MOST_FILES)]
    text = encode(100, runs)

    assert len(text) < 250 * 1024
    assert len(decode(text).by_file) == MOST_FILES


@pytest.mark.parametrize("text", [None, "", "2:100:", "1:x:", "1:100:AAAA", "1:100:é", "1:100"])
def test_what_cannot_be_read_is_no_report(text):
    assert decode(text) is None
