"""The library's entries, a file per family. They are plain data until a model is asked for."""
