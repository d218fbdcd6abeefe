"""kopf's event handlers, one for each resource: each validates an object and hands it to a service.

They are `on.event` handlers alone. kopf's other kinds would copy a Secret into an annotation, or add a
finalizer. `subscriptions` says which watches there are, and what each is for.
"""
