"""What a notebook calls: inputs, the cache, the scoreboards, statistics and figures."""
