"""The result as JUnit XML, for CI: a test case for each credential."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from credhealer.check.rows import Row
from credhealer.core.api.text import printable


def junit(rows: Sequence[Row], on_warning: bool, notes: Sequence[str]) -> str:
    """Returns the rows as JUnit XML. `printable` escapes every character that XML cannot hold."""
    is_empty = on_warning and not rows
    counts = {
        "tests": str(len(rows) + is_empty),
        "failures": str(sum(row.fails(on_warning) for row in rows) + is_empty),
        "errors": "0",
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", {"name": "credhealer"} | counts)
    for row in rows:
        case = SubElement(suite, "testcase", classname=row.status.source or "File", name=printable(row.title))
        said = list(row.notes())
        text = "\n".join(printable(f"{tone}: {reason}: {message}") for tone, reason, message in said)
        if row.fails(on_warning):
            SubElement(case, "failure", type=said[0].reason, message=printable(said[0].message)).text = text
        elif said:
            SubElement(case, "system-out").text = text
    if is_empty:
        case = SubElement(suite, "testcase", classname="credhealer", name="A credential is found")
        SubElement(case, "failure", type="NothingFound", message="No credential was found.")
    if notes:
        SubElement(suite, "system-out").text = "\n".join(notes)
    indent(root)
    return tostring(root, "us-ascii", xml_declaration=True).decode()  # type: ignore[no-any-return]
