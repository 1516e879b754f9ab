"""An incident in words, for its report file and for `explain` alike."""
