"""predict and evaluate."""
