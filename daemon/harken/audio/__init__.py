"""Where samples come from: files, microphones and streams."""
