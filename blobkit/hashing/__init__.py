"""The three recipes: over memory, over a stream, and over many streams at once."""
