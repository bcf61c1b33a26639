"""Settings, the papers' systems, stock grammars, and their loaders."""
