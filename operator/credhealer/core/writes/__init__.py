"""What a mirror holds, and how often anything may be written."""
