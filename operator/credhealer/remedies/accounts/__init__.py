"""One controller for every ServiceAccount of ours in a workload cluster. Start reading at `reconcile.py`.

Three things are kept apart:

- Where we sign in is an `AccountSource`: a Cluster's kubeconfig Secret, and the logins that we hold for it.
  Only the provider's login may create an account, add a right or get a token.
- What we ask for is a `Claim`: rights, and the life of a token.
- Where the token goes is a `Delivery`. A grant's writes the grant's Secret. The issued token's does nothing,
  because only the pass may write a provider's Secret.

The pass over a Cluster's Secret (`remedy.py`) sets each `Account.claim`, and enqueues the account. The
controller reconciles it, and enqueues another pass when `Account.visible_state` has changed. That pass
reports the result. `issued_token/` and `grant/` each make their claims, and word their own condition.
"""
