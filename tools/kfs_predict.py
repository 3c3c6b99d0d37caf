"""Runs `kfs-predict` from a checkout."""

from kfs._cli.predict import main

if __name__ == "__main__":
    main()
