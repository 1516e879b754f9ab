"""`rayvitals stacks`: asks the nodes, and puts equal stacks together."""
