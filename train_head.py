#!/usr/bin/env python3
"""The train-head command, as a script."""

from schema_head.training.command import main as main

if __name__ == "__main__":
    main()
