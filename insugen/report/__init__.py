"""Self-contained HTML pages: contact sheets, counts and histograms."""
