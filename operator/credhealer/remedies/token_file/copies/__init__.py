"""Copies of a linked Secret, which carry its link to other readers and servers."""
