"""The event handlers. Each parses an object and puts it into the store, which enqueues the credential.

kopf watches Clusters and their Secrets, and serves the webhook. It takes one selector for each resource, so
informers watch the rest: see `watches.py`. Objects are watched only with `on.event`, because `on.create`,
`on.update` and `on.delete` would copy a Secret into an annotation, or add a finalizer.
"""
