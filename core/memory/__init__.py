"""What each chat remembers, and the search over it."""
