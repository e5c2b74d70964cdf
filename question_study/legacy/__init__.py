"""What versions 0.1 to 0.3 stored, converted once, on opening."""

FIRST_VERSION = "0.1.0"  # its results don't name it
