"""Following files and folders, for the sources that read them."""
