"""From a running deployment to an archive, and back."""

DEPLOYMENT, KEYS, INCLUDED = "deployment", "keys", "included"
"""The folders at the top of an archive."""
