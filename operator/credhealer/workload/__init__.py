"""Requests to workload clusters, for the ServiceAccounts behind issued tokens and grants."""
