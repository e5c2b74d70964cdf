"""Users' files, and the downloads."""
