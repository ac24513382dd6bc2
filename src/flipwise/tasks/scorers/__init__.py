"""Rules that judge an answer's text against the gold answer."""
