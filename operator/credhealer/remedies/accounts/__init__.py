"""One controller for every ServiceAccount of ours in a workload cluster. Start reading at `reconcile.py`.

Three things are kept apart:

- Where we sign in is a `Source` (`source.py`): a Cluster's kubeconfig Secret, and the logins that we hold.
- What we ask for is a `Claim` (`state.py`): rights, and the life of a token.
- Where the token goes is a `Delivery` (`state.py`).

`issued_token/` and `grant/` each make claims, deliver tokens and word their own condition.
"""
