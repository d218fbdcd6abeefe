"""What the operator knows of each credential, and the queue of those that need a step."""
