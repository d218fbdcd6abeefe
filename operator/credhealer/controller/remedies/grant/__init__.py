"""The grant: a tool's own Secret and ServiceAccount for each Cluster that a CredentialGrant covers."""

from credhealer.controller.remedies.grant.remedy import GrantRemedy

REMEDY = GrantRemedy
