"""Watches consumers and their agents, and adds the sidecar to consumers."""
