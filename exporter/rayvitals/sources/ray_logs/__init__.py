"""The logs that Ray's own processes write."""
