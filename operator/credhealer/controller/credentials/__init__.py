"""The queue, and carrying out the plan for one credential. Start at `reconciler`."""
