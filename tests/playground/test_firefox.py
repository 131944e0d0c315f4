"""The page's main jobs in Debian's Firefox, over WebDriver BiDi. Playwright drives only its own build."""

import json
import shutil
import subprocess

import pytest

from tests.support import wait_until

pytestmark = pytest.mark.full

OFFLINE = 'user_pref("network.dns.disabled", true);'
JOBS = """(async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const texts = async (selector) => {
    while (!all("#results[aria-busy=false]").length) await new Promise((wake) => setTimeout(wake, 50));
    return all(selector).map((part) => part.textContent);
  };
  const press = (name) => all("button").find((button) => button.textContent === name).click();
  const first = await texts(".top .label");
  all("#state")[0].select();
  document.execCommand("insertText", false, "My parcel has still not arrived.");
  press("Score");
  const second = await texts(".top .label");
  press("RAG answer");
  return JSON.stringify([first, second, await texts(".passages .unsupported")]);
})()"""


def test_it_asks_and_grades(server, tmp_path):
    from websockets.sync.client import connect

    program, listening = shutil.which("firefox-esr"), tmp_path / "WebDriverBiDiServer.json"
    assert program, "Install Debian's Firefox to run this test."
    (tmp_path / "user.js").write_text(OFFLINE)

    def call(method, **params):
        socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        reply = json.loads(socket.recv(180))
        assert reply["type"] == "success", reply
        return reply["result"]

    with subprocess.Popen([program, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]) as firefox:
        try:
            wait_until(lambda: listening.exists() and listening.stat().st_size)
            port = json.loads(listening.read_text())["ws_port"]
            with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=60) as socket:
                call("session.new", capabilities={})
                tab = call("browsingContext.create", type="tab")
                call("browsingContext.navigate", **tab, url=server["serving"], wait="complete")
                done = call("script.evaluate", expression=JOBS, target=tab, awaitPromise=True)
        finally:
            firefox.terminate()
    assert done["type"] == "success", done
    assert json.loads(done["result"]["value"]) == [
        ["billing", "true"],
        ["shipping", "false"],
        ["Parking is free for members."],
    ]
