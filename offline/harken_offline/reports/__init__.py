"""HTML reports, each a single file that needs no network."""
