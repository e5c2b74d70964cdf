"""What versions 0.1 to 0.3 stored, converted once, on opening."""
