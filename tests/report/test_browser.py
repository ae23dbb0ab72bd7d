import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

PHONE = 360
# The report runs no script and a window cannot be this narrow, so a frame holds it and measures.
FRAME = """<!doctype html><pre id="found"></pre>
<iframe style="width: {width}px; height: 700px; border: 0" srcdoc="{page}" onload="
  const page = this.contentDocument, root = page.documentElement;
  page.querySelectorAll('details').forEach(it => it.open = true);
  const charts = [...page.querySelectorAll('figure svg')].map(it => it.clientWidth);
  found.textContent = JSON.stringify([root.clientWidth, root.scrollWidth, charts]);
"></iframe>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --dump-dom"
)


def test_a_phone_shows_the_charts_and_does_not_scroll_sideways(request, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH.")
    assert chromium, "CI must install Chromium."
    page = Path(request.getfixturevalue("awkward").path).read_text(encoding="utf-8")
    frame = tmp_path / "frame.html"
    frame.write_text(FRAME.format(width=PHONE, page=html.escape(page)), encoding="utf-8-sig")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = [chromium, *FLAGS.split(), *as_root, profile, frame.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    window, content, charts = json.loads(re.search('id="found">(.*?)<', shown)[1])
    assert window == content == PHONE
    visible = [width for width in charts if width]
    assert len(visible) == 18  # six for each of three streams
    assert all(0.8 * PHONE < width <= PHONE for width in visible)
