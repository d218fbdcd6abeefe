"""The Deployments that are healed, their agents, and their wiring."""
