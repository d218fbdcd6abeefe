"""Pure rules about kubeconfigs and Secrets: no I/O, no client, and the clock is passed in."""
