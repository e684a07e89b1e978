"""Stored sessions: the port that reads them, and where references sit in them."""
