"""What the playground says when something is wrong, in Chromium and behind nginx."""

import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from tests.playground.support import in_view, link, marked, score, settled, texts
from tests.support import request, running_server, wait_until

pytestmark = pytest.mark.full


def test_the_key(visit, keyed):
    page = visit(keyed)
    assert marked(page).get_attribute("id") == "key"
    page.fill("#key", "wrong")
    assert score(page).inner_text(".error") == "The key is wrong."
    page.fill("#key", "secret")
    assert not texts(page, ".error")
    assert (len(texts(score(page), ".answer")), texts(page, "#model option")) == (2, ["tiny"])
    assert "secret" not in page.content()
    page.reload()
    assert page.inner_text(".field:has(#key) .error") == "This server needs a key."
    assert (texts(page, "#model option"), "Authorization: Bearer" in page.inner_text("#code")) == (["tiny"], True)


def test_a_message_stands_at_the_text_that_it_is_about(visit, several):
    page = visit(several)
    for words in (9000, 40000):  # Past the limit of one question, and of the whole request.
        page.fill(".text >> nth=1", "the " * words)
        assert marked(score(page)).get_attribute("data-path") == "questions.0.choice.1.text"
    page.fill(".text >> nth=1", "")
    page.check("#is-json")
    page.fill("#state", '{"a": 1, "a": 2}')
    assert (
        score(page).inner_text(".field:has(#state) .error") == "Mend this JSON: the key 'a' occurs twice in one object."
    )


@pytest.mark.parametrize("route", ["v1/models", "v1/systemone"])
@pytest.mark.parametrize(
    "body", [{"ok": True}, {"data": {}, "answers": {}, "usage": {}, "metadata": {}}], ids=["other", "hollow"]
)
def test_a_reply_of_another_shape_ends_the_wait_and_leaves_the_last_answers(visit, several, route, body):
    page = visit(several)
    page.get_by_role("button", name="Rubric").click()
    before = texts(settled(page), ".percent")
    page.route(f"**/{route}", lambda call: call.fulfill(json=body))
    assert "not from Schema Head" in score(page).inner_text("#bar .error")
    assert (texts(page, ".percent"), page.inner_text("#notice"), page.inner_text("#ask")) == (before, "", "Score")
    assert page.inner_text("#status").startswith("No new answer")


def test_on_a_phone_scoring_and_its_answers_come_into_view(visit, several):
    page, held = visit(several, 390, 664), []
    page.route("**/v1/systemone", lambda route: held.append(route))
    for button in (page.locator("#ask"), page.get_by_role("button", name="Rubric")):
        with page.expect_request("**/v1/systemone"):
            button.click()
        assert (page.inner_text("#status"), in_view(page, "#status")) == ("Scoring…", True)
        held.pop().continue_()
        assert in_view(settled(page), ".answer")


@pytest.mark.parametrize("length", [4, 40])
def test_a_link_that_was_cut_short_gives_no_answers(visit, several, length):
    page = visit(several, 390, 664, fragment=link("The parcel is late.", {"id": "q"})[:length])
    page.locator("#model option").nth(1).wait_for(state="attached")
    assert ("cut short" in page.inner_text("#status .error"), in_view(page, "#status"), texts(page, ".answer")) == (
        True,
        True,
        [],
    )


@pytest.mark.parametrize("size", [(1280, 800), (360, 640)], ids=["laptop", "phone"])
def test_an_error_is_in_view_beside_its_field_until_it_is_mended(visit, several, size):
    page = visit(several, *size)
    for control, value, message in (
        ("#state", "word " * 9000, "limit is 8192"),
        ("#rotations", "17", "from 1 to 16"),
        (".id >> nth=1", "team", "Another question"),
        (".name >> nth=1", " ", "needs a name"),
    ):
        before = page.input_value(control)
        page.fill(control, value)
        assert message in score(page).inner_text(".error")
        assert (marked(page).input_value(), in_view(page, ".error"), page.is_visible("#stale")) == (value, True, True)
        page.fill(control, before)
        assert not texts(page, ".error")
    assert in_view(score(page), ".answer")


def test_blanks_are_pointed_out(visit, several):
    page = visit(several, fragment=link(" ", {"id": "q", "type": "score", "score": [{"text": "low"}, {}]}))
    for control in ("#state", ".instructions", ".text >> nth=1"):
        assert "is blank" in page.inner_text(f"#{page.get_attribute(control, 'aria-describedby')}")
        page.fill(control, "words")
    assert not texts(page, ".message")


@contextmanager
def proxy(folder, upstream):
    """nginx on loopback, with the server under /tools/grader/."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    paths = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} server {{"
        f"listen 127.0.0.1:{port}; client_max_body_size 8k; location /tools/grader/ {{ proxy_pass {upstream}/; }} }} }}"
    )
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([nginx, "-e", folder / "log", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until((folder / "pid").exists)
            yield {"serving": f"http://127.0.0.1:{port}/tools/grader"}
        finally:
            process.terminate()


def test_behind_a_proxy_with_a_prefix(visit, tiny_folder, tmp_path):
    server = running_server("--model", tiny_folder)
    with proxy(tmp_path, server.__enter__()["serving"]) as front:
        try:
            page = visit(front, 360, 640)
            assert len(texts(page, ".answer")) == 2
            assert f"{front['serving']}/v1/systemone" in page.inner_text("#code")
            page.fill("#state", "word " * 2000)
            assert "HTTP 413. The request is larger" in score(page).inner_text(".field:has(#state) .error")
        finally:
            server.__exit__(None, None, None)
        assert "HTTP 502. A proxy could not reach the server" in score(page).inner_text("#bar .error")
        assert in_view(page, ".error")


def test_a_busy_server_says_so(visit, tiny_folder):
    with running_server("--model", tiny_folder, "--max-queue", 1) as busy, ThreadPoolExecutor(8) as pool:
        page, seen = visit(busy), []

        def press():
            while not seen:
                httpx2.post(busy["serving"] + "/v1/systemone", json=request("the " * 2000), trust_env=False, timeout=60)

        try:
            for _ in range(8):
                pool.submit(press)
            assert any(texts(score(page), ".error") for _ in range(200))
        finally:
            seen.append(True)
        assert page.inner_text("#bar .error").startswith("HTTP 429. The server is busy. Try again")
