"""Limits that keep one namespace's objects from costing another namespace anything.

Each is well above what real tokens and fleets need.
"""

# An EKS token has at most 4 KiB, and an Entra token with 200 groups about 12 KiB. Many load balancers
# refuse a header that is longer than this.
LONGEST_TOKEN = 16 * 1024

# In one namespace. A Secret with many keys or unusually long fields counts as several credentials.
MOST_CREDENTIALS_READ = 12_000
# In one namespace. Those beyond the limit above get a report that says so, up to this many in all.
MOST_REPORTS = 13_000
