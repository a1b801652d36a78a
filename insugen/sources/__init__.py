"""From a folder to a `Dataset`: walk it once, match labels to photos, repair, group and split."""
