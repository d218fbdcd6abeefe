"""YAML as Go reads it, and edits that keep the rest of the text.

Go reads these, and they are refused here: `\'` between double quotes; a bare word that ends in a colon just
before a comma or a bracket, as in `{a:, b: c}`; `.nan` or `.inf` in a value that a later duplicate key
replaces; bytes written as a list of floats. A bare `0b-1` is a number to Go and text here, and a second
byte-order mark inside the text may be judged otherwise.
"""
