"""`bisect`: finds the commit, or the value in a list, at which the answers got worse."""
