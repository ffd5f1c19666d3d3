"""Training the speech detector that ships with harken: `python -m harken_offline.speech`."""
