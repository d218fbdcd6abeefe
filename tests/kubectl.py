"""Reads what kubectl prints."""

import re


def rows_of(printed):
    """Returns each row of a table as its cells by heading. It goes by position, since a cell may be empty."""
    heading, *lines = printed.splitlines()
    columns = list(re.finditer(r"\S+( \S+)*", heading))
    ends = [one.start() for one in columns[1:]] + [None]
    return [
        {one[0]: line[one.start() : end].strip() for one, end in zip(columns, ends, strict=True)}
        for line in lines
    ]
