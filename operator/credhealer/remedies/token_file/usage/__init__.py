"""Whether consumers really reread their token files."""
