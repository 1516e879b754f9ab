"""What the kernel tells: its log, its counts of OOM kills and its trace of signals."""
