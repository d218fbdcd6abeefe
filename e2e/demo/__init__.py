"""`make demo`: real clients outlive their tokens on a real API server, beside some that do not."""
