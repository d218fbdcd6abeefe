"""Seeded random faults during continuous rotation, and the tools that inject them."""
