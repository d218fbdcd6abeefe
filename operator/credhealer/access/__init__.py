"""How every command reaches its own cluster: as kubectl does, and light enough for the agent."""
