"""One build: the nodes that it selects, the step that each needs, and its commit."""
