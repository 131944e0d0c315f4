"""Loading prints nothing of other libraries', and leaves their settings as the caller had them."""

import io
import subprocess
import sys

import pytest
from huggingface_hub.utils import are_progress_bars_disabled
from transformers.utils import logging

from schema_head import load_scorer
from schema_head.model import hub


@pytest.mark.full
def test_loading_a_cached_model_prints_nothing(server):  # The server has fetched the backbone.
    output = subprocess.run([sys.executable, "-c", "import schema_head; schema_head.load()"], capture_output=True)
    assert (output.returncode, output.stdout, output.stderr) == (0, b"", b"")


def test_the_callers_settings_are_put_back(tiny_folder):
    before, bars = logging.get_verbosity(), are_progress_bars_disabled()
    logging.set_verbosity_info()
    try:
        load_scorer(model=tiny_folder)
        assert (logging.get_verbosity(), are_progress_bars_disabled()) == (logging.INFO, bars)
        list(logging.tqdm(range(3), file=(drawn := io.StringIO())))
        assert "3/3" in drawn.getvalue()
    finally:
        logging.set_verbosity(before)


def test_a_real_download_has_a_bar():
    with hub._DownloadBar(total=0, unit="B", file=(drawn := io.StringIO()), disable=False) as bar:
        bar.refresh()
        assert drawn.getvalue() == ""
        bar.total += 1000  # As the hub does, for each file that it has to fetch.
        bar.refresh()
        assert "0/1000" in drawn.getvalue()


def test_a_download_is_announced_once_even_where_no_bar_is_drawn(tmp_path, monkeypatch, caplog):
    def download(_name, tqdm_class, **_):
        for _ in range(2):  # As the hub does.
            bar = tqdm_class(total=0, unit="B", disable=True)
            bar.total += missing
            bar.refresh()
        return tmp_path

    monkeypatch.setattr(hub, "snapshot_download", download)
    for missing in (0, 1000):
        hub.locate("some/model")
        assert caplog.text.count("Downloading some/model from huggingface.co") == bool(missing)
