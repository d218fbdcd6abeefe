"""The Deployments that are healed: their wiring, their state, and how well their agents cover a namespace."""
