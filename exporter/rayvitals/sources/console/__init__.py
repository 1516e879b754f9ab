"""A console, a bug report or any other log text that someone hands to `explain`."""
