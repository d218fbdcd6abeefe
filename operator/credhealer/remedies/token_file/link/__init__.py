"""The link: whether a Secret gets its `tokenFile`, and why."""
