"""`credhealer export`: a Secret's kubeconfig in token-file form, for Terraform and CI."""
