"""The token file: a `tokenFile` in the Secret, which an agent beside each consumer keeps fresh."""
