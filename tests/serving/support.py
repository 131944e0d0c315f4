import dataclasses

from schema_head.scoring.scorer import HeadScorer

ROUTE = "/v1/systemone"


def assert_error(response, status, code, field=None):
    body = response.json()
    assert (response.status_code, body["error"]["code"], body["error"]["field"]) == (status, code, field)
    assert response.headers["x-typesafe-request-id"]
    assert (body["detail"][0]["msg"] if status == 422 else body["detail"]["message"]) == body["error"]["message"]
    return body


def altered(scorer, run=None, **settings):
    copy = HeadScorer(scorer.models, dataclasses.replace(scorer.settings, **settings))
    if run:
        copy.run = lambda batch, **_: run(batch)
    return copy
