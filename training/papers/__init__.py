"""The two papers' systems and experiments."""
