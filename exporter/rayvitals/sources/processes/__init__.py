"""Which of Ray's processes run on this node, and how each ends."""
