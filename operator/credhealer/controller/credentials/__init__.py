"""Carries out the plan for one credential, with a service for each kind of write. Start at `reconciler`."""
