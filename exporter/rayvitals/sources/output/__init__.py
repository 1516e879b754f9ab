"""What workers and daemons print."""
