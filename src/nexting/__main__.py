"""`python -m nexting` is the `nexting` command."""

from nexting.cli.app import main

if __name__ == "__main__":
    main()
