"""Who holds the node's memory, when it will run out, and whose doing a kill was."""
