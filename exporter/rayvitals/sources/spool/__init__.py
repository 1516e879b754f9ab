"""The records that the probes write."""
