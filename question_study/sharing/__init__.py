"""Exports, publishing, and opening what earlier versions stored."""

FIRST_VERSION = "0.1.0"  # its results don't name it
