"""`python -m flipwise`."""

from flipwise.cli.main import main

main()
