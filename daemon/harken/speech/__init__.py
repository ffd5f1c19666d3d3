"""Finding human speech in audio that is about to be kept or shown."""
