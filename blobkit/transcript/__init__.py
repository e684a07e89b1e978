"""Images in a transcript: the gates, the fork preflight and hydration, as meerkat has them."""
