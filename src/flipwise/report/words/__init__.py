"""What is said about each result, as blocks. Every output takes its words from here."""
