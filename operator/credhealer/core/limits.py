"""Limits that keep one namespace's objects from costing another namespace anything.

Each is well above what real tokens and fleets need.
"""

# An EKS token has at most 4 KiB, and an Entra token with 200 groups about 12 KiB. Many load balancers
# refuse a header that is longer than this.
LONGEST_TOKEN = 16 * 1024
