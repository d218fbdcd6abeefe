"""Self-renewal through a kill at every request, restores from older backups, and a long outage.

Start at story.py. `python -m e2e.chaos --only self-renewal` runs it alone.
"""
