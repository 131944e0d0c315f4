"""The CPU speed table. It takes about half an hour on two cores, and needs the `benchmarks` extra.

python -m benchmarks [NAME...] [--model MODEL]
"""

import argparse

import torch

from benchmarks import default, engine, language, over_http, production, rivals
from schema_head import load_scorer
from schema_head.model.runtime import tune_process

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        default.int8,
        default.xl,
        default.start,
        engine.rotations,
        engine.questions,
        over_http.clients,
        engine.bulk,
        engine.bfloat16,
        rivals.encoders,
        rivals.labels,
        rivals.llama,
        rivals.pipelines,
        engine.head,
        over_http.idle,
        production.production,
        engine.length,
        language.language,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument("--model", default="base", help="a T5 model, for those that name none of their own")
    names = (args := parser.parse_args()).names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]}")
    tune_process()
    base, _ = load_scorer(model=args.model, device="cpu", dtype="float32")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads\n")
    print("| Work | Ours | Against | Result |\n|---|---|---|---|")
    for name in names:
        for row in BENCHMARKS[name](base):
            print(row, flush=True)


if __name__ == "__main__":
    main()
