"""When the hub is asked for a model that the cache holds. The hub is a stand-in on loopback."""

import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants, hf_hub_url, snapshot_download

from schema_head.model import hub
from schema_head.protocol import SetupError

NAME, FIRST, SECOND = "maker/model", "a" * 40, "b" * 40
FILES = {"config.json": b"{}", "modules.json": b"[]", "model.safetensors": b"weights"}
HASHES = {name: hashlib.sha1(content).hexdigest() for name, content in FILES.items()}


@pytest.fixture
def site(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            name = self.path.rpartition("/")[2]
            tree = [{"type": "file", "path": key, "size": len(FILES[key]), "oid": HASHES[key]} for key in FILES]
            listing = tree if "/tree/" in self.path else {"id": NAME, "sha": server.latest}
            content = FILES.get(name) or json.dumps(listing).encode()
            self.send_response(server.status)
            self.send_header("content-length", str(len(content)))
            if name in FILES:
                self.send_header("etag", HASHES[name])
                self.send_header("x-repo-commit", self.path.split("/")[-2])
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.latest, server.status = [], FIRST, 200
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        # The library makes this from its endpoint once, on import.
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        assert hf_hub_url(NAME, "config.json").startswith(url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(hub, "snapshot_download", partial(snapshot_download, token=False))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_cached_model_is_used_without_asking_until_a_branch_is_named(site):
    first = hub.locate(NAME)
    site.asked, site.latest = [], SECOND
    assert hub.locate(NAME, weights=False) == hub.locate(NAME) == hub.locate(NAME, FIRST) == first
    assert (first.name, site.asked) == (FIRST, [])
    assert hub.locate(f"{NAME}@main").name == hub.locate(NAME).name == SECOND


@pytest.mark.parametrize("listed", [True, False])
def test_a_copy_that_lacks_files_is_completed(site, listed):
    snapshot = hub.locate(NAME, weights=False)
    (snapshot / "modules.json").unlink()
    if not listed:  # As when another library fetched the files that it needed, one by one.
        shutil.rmtree(snapshot.parent.parent / "trees")
    assert {path.name for path in hub.locate(NAME).iterdir()} == FILES.keys()


def test_a_copy_that_was_fetched_by_its_commit_is_named_when_the_hub_fails(site):
    hub.locate(NAME, FIRST)
    site.status = 403
    with pytest.raises(SetupError, match=f"could not be downloaded.*the cache has files of {NAME}@{FIRST}"):
        hub.locate(NAME)
    assert hub.locate(f"{NAME}@{FIRST}").name == FIRST
