"""The parts of `best`, and their saved forms. `tag` and `match` load them without a notebook."""
