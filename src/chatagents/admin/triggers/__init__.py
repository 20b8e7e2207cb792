"""The commands that set up work for when nobody is there."""
