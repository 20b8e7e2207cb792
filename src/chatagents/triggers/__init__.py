"""Turns time and outside events into inbox events, and passes on what comes of them. It never runs an agent."""
