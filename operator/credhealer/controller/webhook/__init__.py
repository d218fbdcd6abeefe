"""Linking at admission: what the webhook answers, its certificate, and the proof that it works."""
