"""Commands that make, change and show agents."""
