"""Two detectors and their trainer. Importing a module here imports torch."""
