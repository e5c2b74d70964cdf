"""The one training loop that every network of both tasks goes through."""
