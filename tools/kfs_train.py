"""Runs `kfs-train` from a checkout."""

from kfs._cli.train import main

if __name__ == "__main__":
    main()
