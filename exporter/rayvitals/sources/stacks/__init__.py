"""Python stacks, read from outside a process by py-spy."""
