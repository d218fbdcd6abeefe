"""The issued token: a long-lived ServiceAccount token from the workload cluster, in place of the
provider's."""

from credhealer.controller.remedies.issued_token.remedy import IssuedTokenRemedy

REMEDY = IssuedTokenRemedy
