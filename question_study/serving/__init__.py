"""Your own questions in; tags and duplicates out. The commands and the public API are built on this."""
