"""Taggers. Each has `fit(train, validation)`, then `probabilities(questions)`, and a `model` label."""
