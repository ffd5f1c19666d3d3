"""`harken analyze` at scale: files are cut into sections, which workers share."""
