"""`python -m sbl_cli` is the `sbl` command."""

from sbl_cli.commands import main

if __name__ == "__main__":
    main()
