"""Everything that can be wrong with a credential. A new finding is a function in one of these files."""
