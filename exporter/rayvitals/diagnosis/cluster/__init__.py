"""What happened to each job, across nodes."""
