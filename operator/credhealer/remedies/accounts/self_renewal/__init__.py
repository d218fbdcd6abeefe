"""Self-renewal: uses the credential in a labelled Secret to get its successor, and writes that in place.

Start reading at `renewer.py`, which the account controller runs for one Secret at a time. The Secret is the
only login that we have, so the order never changes: make the successor, see it work, write it, and only then
take anything away. Everything that we make in a workload cluster is named and labelled after the credential
that it is for, so the next leader finds whatever a crash has left.
"""
