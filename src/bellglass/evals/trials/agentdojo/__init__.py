"""AgentDojo's suites, scored with our metrics."""
