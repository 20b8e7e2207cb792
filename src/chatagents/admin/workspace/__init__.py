"""Commands that set the rules for the whole workspace."""
