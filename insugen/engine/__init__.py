"""The one runner: plan a job, map it over the photos, and keep its journal and manifest."""
