"""Each rank's progress through its collectives, as its probe reads it."""
