"""`credhealer revert`: undoes the operator's work."""
