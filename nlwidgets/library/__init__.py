"""Models as data: the entry format, the catalogue, composition and handles."""
