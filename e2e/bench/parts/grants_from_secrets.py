"""The same three grants as in `grants`, from 1,000 selected Secrets that have no Cluster."""

from functools import partial

from e2e.bench.parts import StandalonePart, grants

PART = StandalonePart(
    partial(grants.measure, from_secrets=True), partial(grants.rows, name="grants from Secrets")
)
