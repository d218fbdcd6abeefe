"""The mirror: a copy of a Secret without its `tokenFile`, for pods that mount it."""
