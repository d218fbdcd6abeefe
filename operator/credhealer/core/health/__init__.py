"""From facts and findings to conditions, and to what should be done."""
