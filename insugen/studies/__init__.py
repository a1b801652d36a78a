"""The papers' experiments, on anyone's photos. Importing a module here imports torch."""
