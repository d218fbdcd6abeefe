"""The issued token: a long-lived ServiceAccount token, in place of the provider's in its own Secret."""
