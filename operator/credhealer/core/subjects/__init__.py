"""Turns Secrets, Clusters and files into what is judged: facts that hold no credential."""
