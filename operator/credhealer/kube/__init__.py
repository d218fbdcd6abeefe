"""Access to the management cluster's API."""
