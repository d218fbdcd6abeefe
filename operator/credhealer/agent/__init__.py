"""The sidecar that keeps one token file per kubeconfig Secret."""
