"""Agents with fixed steps. The steps take the place of the model, and everything else is shared."""
