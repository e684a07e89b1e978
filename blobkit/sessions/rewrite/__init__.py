"""Curing legacy references in a session, by the audited rewrite that meerkat itself writes for an edit."""
