"""`credhealer check`: finds credentials in files or in a cluster, judges them, and lays out the result."""
