"""Heals and diagnoses the credentials in kubeconfig Secrets."""

__version__ = "0.4.0"
