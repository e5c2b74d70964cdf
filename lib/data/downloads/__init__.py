"""The real data files: where they are in a folder, and how to get those that are not."""

from lib.data.downloads.fetching import fetch
from lib.data.downloads.inventory import check_in_place, describe, find

__all__ = ["check_in_place", "describe", "fetch", "find"]
