"""A control plane on loopback, and the stand-ins and helpers that go with it."""
