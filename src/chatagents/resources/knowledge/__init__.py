"""The library of documents, and searching it."""
