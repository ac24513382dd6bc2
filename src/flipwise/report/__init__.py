"""Draws results for terminals, files and browsers. Computes nothing."""
