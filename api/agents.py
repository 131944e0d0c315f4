"""Give an agent tools that classify a text and check an answer: an MCP server, on standard input and output."""

import argparse
import os
import sys
from collections.abc import Sequence

from schema_head.data.flags import Parser
from schema_head.model.settings import ENGINE_KEY_VARIABLE
from schema_head.scoring.settings import DTYPES


def _parser() -> argparse.ArgumentParser:
    parser = Parser(__doc__)
    add = parser.add_argument
    model = f"as for serve-head (default large); a server's key is in ${ENGINE_KEY_VARIABLE}"
    add("--model", metavar="NAME|DIR|URL", help=model)
    add("--temperature-file", metavar="FILE", help="temperatures by question type, in place of the model's own")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:N or mps")
    add("--dtype", default="auto", choices=DTYPES, help="of the backbone (default auto)")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(argv)
    try:
        from schema_head.api.tools import serve
    except ModuleNotFoundError as error:
        if error.name != "mcp":
            raise
        sys.exit("error: mcp-head needs an extra: pip install 'schema-head[mcp]'")
    try:
        serve(**vars(args))
    except KeyboardInterrupt:
        os._exit(130)
    os._exit(0)  # The client has left. An orderly exit would wait for a download or an answer that nobody wants.
