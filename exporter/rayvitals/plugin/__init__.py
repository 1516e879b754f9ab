"""Switches rayvitals on inside Ray's processes and daemons. Standard library only."""
