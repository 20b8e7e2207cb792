"""Commands for what agents work with: memory, files, inboxes, knowledge, skills and tables."""
