"""From flags to an app, in a process that the server owns."""

import argparse

from schema_head.model.runtime import release_threads, tune_process
from schema_head.scoring.loading import load
from schema_head.scoring.scorer import HeadScorer
from schema_head.scoring.settings import settings_from
from schema_head.serving.app import App, create_app
from schema_head.serving.policy import policy_from


def start(args: argparse.Namespace) -> tuple[HeadScorer, App]:
    tune_process()
    scorer = load(settings_from(args))
    app = create_app(scorer, policy_from(args))
    release_threads()
    return scorer, app
