"""From flags to an app, in a process that the server owns."""

import argparse

from model.runtime import release_threads, tune_process
from scoring.loading import load
from scoring.scorer import HeadScorer
from scoring.settings import settings_from
from serving.app import App, create_app
from serving.policy import policy_from


def start(args: argparse.Namespace) -> tuple[HeadScorer, App]:
    tune_process()
    scorer = load(settings_from(args))
    app = create_app(scorer, policy_from(args))
    release_threads()
    return scorer, app
