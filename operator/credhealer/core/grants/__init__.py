"""CredentialGrants: the resource, and the Secrets that a grant asks for."""
