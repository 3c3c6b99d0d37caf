"""Runs `kfs-export` from a checkout."""

from kfs._cli.export import main

if __name__ == "__main__":
    main()
