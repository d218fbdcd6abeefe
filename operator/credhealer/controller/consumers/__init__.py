"""Who uses the credentials: Deployments with their agents and wiring, and readers such as Flux."""
