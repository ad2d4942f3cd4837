"""The file format in which every object is saved."""
