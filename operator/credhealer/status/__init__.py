"""`credhealer status`: what the operator reports, for somebody who may read no Secret."""
