"""Tables in the company's own databases, each behind a ceiling."""
