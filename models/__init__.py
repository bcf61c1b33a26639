"""Scorers, fusion, grammars, search, and the formats that store them."""
