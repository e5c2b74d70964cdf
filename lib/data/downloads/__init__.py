"""The real data files: where they are in a folder, and how to get those that are not."""

from lib.data.downloads.fetching import fetch
from lib.data.downloads.inventory import describe, find

__all__ = ["describe", "fetch", "find"]
