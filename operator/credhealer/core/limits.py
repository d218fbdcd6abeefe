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

# In one Secret. A Secret of the largest size holds about 500 real kubeconfigs.
MOST_CREDENTIALS_IN_A_SECRET = 1_000
# Of one Secret's credentials, and of its findings, in a status. All of them are checked.
MOST_LISTED = 100

# Seconds. client-go reads a token file this often, at its next request.
REREAD = 50

# The API server refuses a Secret of over 1 MiB. The margin is room for a producer's next write to grow.
LARGEST_EDITED_SECRET = (1024 - 64) * 1024

# Of one Cluster, that are kept in memory. A pass reads a Cluster that has more.
MOST_CLUSTER_LABELS = 100

# Of an Argo CD Secret's `namespaces`. A probe makes up to two requests for each.
MOST_PROBED_NAMESPACES = 3
