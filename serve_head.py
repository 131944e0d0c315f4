#!/usr/bin/env python3
"""The serve-head command, as a script."""

from schema_head.serving.command import main as main

if __name__ == "__main__":
    main()
