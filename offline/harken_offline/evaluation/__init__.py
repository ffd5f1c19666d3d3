"""Scoring a recipe or a model."""
