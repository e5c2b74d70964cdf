"""Matchers. Each has `index(corpus)`, then `search(queries, k)`, and a `model` label."""
