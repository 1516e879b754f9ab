"""How much memory the node has left, and which processes hold it."""
