"""Results as tables, annotations, lines of text, pictures and sound."""
