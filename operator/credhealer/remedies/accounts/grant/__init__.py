"""The grant: a tool's own Secret and ServiceAccount for each Cluster that a CredentialGrant covers."""
