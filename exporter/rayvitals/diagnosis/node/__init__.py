"""What happened to each process of one node."""
