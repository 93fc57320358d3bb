"""The entry point of ``python -m beliefnet``."""

from beliefnet.cli.main import main

if __name__ == "__main__":
    main(prog_name="beliefnet")
