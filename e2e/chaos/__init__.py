"""Seeded random faults during continuous rotation, and the tools that inject them.

Two operator replicas and an agent run behind proxies, with their timers shortened so that they go off
often. A run has three parts: with the webhook, a revert with both replicas killed, and without the webhook.
Up to four faults overlap, and after every eight all must converge. A seed fixes the faults, their order and
their lengths, but not the exact timing. Each window of an invariant gets 8 s more, for a busy machine.
"""
