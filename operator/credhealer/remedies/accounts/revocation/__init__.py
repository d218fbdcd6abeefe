"""Revocation on request: replaces ServiceAccounts, which ends every token that they ever had.

Each ServiceAccount is marked, when it is made, with the requests that came before it. One that lacks a
request is deleted, and its account's reconcile then makes the next. Since the marks are in the workload
cluster, neither a restart nor a restore of the management cluster can make a request count twice.
"""
