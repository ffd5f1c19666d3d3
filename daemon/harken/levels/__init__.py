"""Sound levels in decidecade bands, from the raw samples. docs/levels.md gives the method."""
