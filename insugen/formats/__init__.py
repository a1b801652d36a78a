"""Label formats, a module each with reading beside writing, and the discovery of a dataset's layout."""
