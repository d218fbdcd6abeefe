"""Rules about consumers, the workloads that get the agent sidecar, and about their versions. No I/O."""
