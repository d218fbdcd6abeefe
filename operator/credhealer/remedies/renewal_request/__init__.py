"""The renewal request: an annotation on a control plane, which makes its provider write a new token."""
