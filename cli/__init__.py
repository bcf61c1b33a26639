"""The `lipwise` command."""
