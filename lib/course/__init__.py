"""Teaching: the exercises' checks, and the student edition."""
