"""The model file: read, check, write. Import from the modules; the parts import `graph`."""
