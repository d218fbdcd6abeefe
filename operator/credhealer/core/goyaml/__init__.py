"""YAML as Go reads it, and edits that keep the rest of the text."""
