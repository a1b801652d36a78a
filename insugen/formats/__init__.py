"""Label formats, a module each, with reading beside writing."""
