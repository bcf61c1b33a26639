"""The server, its protocol, its clients and its page."""
