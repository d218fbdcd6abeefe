"""Everything that can be wrong with a credential. A new finding is one function in one of these files."""
