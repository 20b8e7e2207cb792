"""Requests to addresses that a model or a person chooses."""
