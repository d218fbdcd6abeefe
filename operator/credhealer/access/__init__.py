"""Connects each command to its own cluster as kubectl does, with imports light enough for the sidecar."""
