"""Pure statistics, and the one verdict rule. No I/O."""
