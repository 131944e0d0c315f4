"""Write the training data of a bundled model: public records, model-written tasks, and records made by rule.

python -m mixture TRAIN_FOLDER --config configs/large.toml --public 6500 --output mixture.jsonl
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from mixture import chats, constructed, graded, grounding, limits, long_texts, threads, verdicts
from mixture.expand import expand, messages
from mixture.public import ratings, sample
from mixture.records import Json
from mixture.tasks import WRITTEN, read_tasks
from mixture.teacher import taught
from schema_head import HeadScorer, load_scorer
from schema_head.data.outputs import replacing
from schema_head.data.text_files import read_lines
from schema_head.model.runtime import tune_process
from schema_head.training.recipe import read_recipe

UNSEEN = "unseen"  # The file of tasks that is only ever held out.
FILES = sorted(path.stem for path in WRITTEN.glob("*.toml") if path.stem != UNSEEN)
HELD_ROWS = 120  # Of each public source that is held out, so that no one of them decides a temperature.
_ASKING = ("checks", "contrasts", "routing", "rubrics")  # Their questions are also asked of unreadable text.
_MAILED = ("routing", "routing", "operations", "scales")  # Their texts are also sent as emails.
_RATED = ("cebab", "emobank", "stsb_captions")  # People's ratings on many levels.


def build(
    sources: Mapping[str, list[Json]],
    held_out: Collection[str],
    public: int,
    seed: int,
    files: Sequence[str] = FILES,
    teacher: HeadScorer | None = None,
    pairs: int = 0,
    long: int = 0,
    grading: int = 0,
    rehearse: int = 0,
) -> list[Json]:
    """The first rows of the held-out sources pass through unchanged, and no training record draws on them."""
    rng = random.Random(seed)
    usable = {name: rows for name, rows in sources.items() if name not in held_out}
    verdicts_of = {name: usable.pop(name) for name, rows in [*usable.items()] if "grader" in rows[0]}
    pages, articles = usable.pop("wice", []), usable.pop("factcg", [])
    names = [*files, *(name for name in ("facts", *_ASKING) if name not in files)]
    written = [list(expand(f"written_{name}", read_tasks(WRITTEN / f"{name}.toml"), rng)) for name in names]
    by_name = dict(zip(names, written, strict=True))
    asked = [ask for name in _ASKING for row in by_name[name] for ask in row["questions"].values()]
    drawn = list(sample(usable, public, rng))
    return [
        *(taught(drawn, teacher) if teacher else drawn),
        *(row for rows in written[: len(files)] for row in rows),
        *constructed.stacks(by_name["facts"], usable["boolq"], 0 if long else public // 120, rng),
        *constructed.many_options(usable["clinc150"], public // 120, rng),
        *constructed.near_twins(public // 50, rng),
        *constructed.unreadable(asked, public // 30, rng),
        *(_limits(_states(usable["dbpedia"]), pairs, rng) if pairs else ()),
        *(_graded(usable["evouna"], pairs, rng) if pairs else ()),
        *(_long(usable, pages, articles, long, rng) if long else ()),
        *(_grading(verdicts_of, usable, articles, grading, rng) if grading else ()),
        *(_rehearsed([name for name in FILES if name not in files], rehearse, rng) if rehearse else ()),
        *(row for name in held_out for row in _held(name, sources, rng)),
    ]


def _states(rows: Sequence[Json]) -> list[str]:
    return [row["state"] for row in rows]


def _limits(filler: Sequence[str], count: int, rng: random.Random) -> list[Json]:
    return list(limits.amid([*limits.amounts(count, rng), *limits.dates(count, rng)], filler, rng))


def _graded(answers: list[Json], count: int, rng: random.Random) -> list[Json]:
    return [*verdicts.grades(answers, count, rng), *verdicts.comparisons(answers, count, rng)]


def _long(
    usable: Mapping[str, list[Json]], pages: list[Json], articles: list[Json], count: int, rng: random.Random
) -> list[Json]:
    # Not boolq's paragraphs, which the benchmark of long states buries its texts in.
    filler = _states(usable["dbpedia"])
    filler += [passage for row in articles for passage in row["state"].split("\n\n")]
    return [
        *long_texts.buried(usable, filler, count, rng),
        *long_texts.wholes(usable, count * 2 // 3, rng),
        *grounding.news(articles, count, rng),
        *grounding.web_pages(pages[:count], rng),
    ]


def _grading(
    rows: Mapping[str, list[Json]], usable: Mapping[str, list[Json]], news: list[Json], count: int, rng: random.Random
) -> list[Json]:
    tasks = [task for name in _MAILED for task in messages(read_tasks(WRITTEN / f"{name}.toml"), rng)]
    return [
        *graded.sample(rows, count, rng),
        *graded.news_pairs(news, count // 10, rng),
        *ratings({name: usable[name] for name in _RATED}, count // 4, rng),
        *threads.emails(tasks, count // 4, rng),
        *chats.retrieved(rows["faithfulness_expertqa"], count // 10, rng),
        *chats.rated(usable["begin_wow"], count // 5, rng),
    ]


def _rehearsed(names: Sequence[str], count: int, rng: random.Random) -> list[Json]:
    rows = [row for name in names for row in expand(f"written_{name}", read_tasks(WRITTEN / f"{name}.toml"), rng)]
    return rng.sample(rows, count)


def _held(name: str, sources: Mapping[str, list[Json]], rng: random.Random) -> list[Json]:
    if name == f"written_{UNSEEN}":
        return list(expand(name, read_tasks(WRITTEN / f"{UNSEEN}.toml"), rng))
    rows = list(verdicts.student_levels(sources["student_answers"])) if name == "student_levels" else sources[name]
    return [graded.asked(name, row, rng) if "grader" in row else row for row in rows[:HELD_ROWS]]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m mixture", description=__doc__)
    parser.add_argument("train", type=Path, nargs="+", help="folders of public sources, as <source>.jsonl.gz")
    parser.add_argument("--config", required=True, type=Path, help="the recipe, for its seed and held-out sources")
    parser.add_argument("--public", required=True, type=int, help="how many public records to sample")
    parser.add_argument(
        "--written",
        nargs="+",
        choices=FILES,
        default=FILES,
        help="the files of tasks (default: all); one named twice is drawn twice, under other wordings",
    )
    parser.add_argument("--pairs", type=int, default=0, help="of numbers against a limit; also of dates and verdicts")
    parser.add_argument("--long", type=int, default=0, help="buried texts; also whole documents and grounded claims")
    parser.add_argument("--grading", type=int, default=0, help="rows that people graded; also ratings and emails")
    parser.add_argument("--rehearse", type=int, default=0, help="records from the files that --written does not name")
    parser.add_argument("--teacher", help="a model whose answers soften the public records' labels")
    parser.add_argument("--dtype", default="auto", help="the teacher's")
    parser.add_argument("--output", required=True, type=Path)
    args = parser.parse_args()
    recipe, sources = read_recipe(args.config), defaultdict(list)
    for path in (path for folder in args.train for path in sorted(folder.glob("*.jsonl.gz"))):
        for row in map(json.loads, read_lines(path, "utf-8")):
            sources[f"{row['grader']}_{row['source']}" if "grader" in row else row["source"]].append(row)
    tune_process()
    teacher = load_scorer(model=args.teacher, dtype=args.dtype)[0] if args.teacher else None
    counts = {name: getattr(args, name) for name in ("pairs", "long", "grading", "rehearse")}
    rows = build(dict(sources), recipe.holdout.sources, args.public, recipe.seed, args.written, teacher, **counts)
    with replacing(args.output) as partial:
        partial.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    print(f"Wrote {len(rows)} records to {args.output}.")


if __name__ == "__main__":
    main()
