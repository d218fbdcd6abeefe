"""`credhealer revoke`: asks the operator to revoke tokens, and follows its reports until it has."""
