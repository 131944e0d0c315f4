#!/usr/bin/env python3
"""The eval-head command, as a script."""

from schema_head.evaluation.command import main as main

if __name__ == "__main__":
    raise SystemExit(main())
