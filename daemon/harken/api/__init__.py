"""The commands as Python functions, for notebooks. docs/python.md is their manual."""
