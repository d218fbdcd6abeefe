"""The operator: it observes the cluster and carries out the plans that `core` makes."""
