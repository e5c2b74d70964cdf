"""The parts of the detector, which says whether two questions are duplicates, and of the groups that it makes."""
