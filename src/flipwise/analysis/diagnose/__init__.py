"""`diagnose`: replays the flips under control, and changes one thing at a time."""
