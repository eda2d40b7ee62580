"""Opens a site in headless Chromium, and fails on any console error or outside request."""

import re
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

MARKUP = "</script><b>x"
LAPTOP = {"width": 1366, "height": 800}
PHONE = {"width": 390, "height": 800}
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


def launch(playwright):
    path = shutil.which("chromium")
    assert path, "Chromium is missing. Run: apt-get install chromium"
    # No name resolves, so not even a faulty page could reach another host.
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=path, args=[rules, "--disable-gpu"])


class _Handler(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextmanager
def hosted(site):
    """The site's address on a plain web host, below its root as on GitHub Pages."""
    handler = partial(_Handler, directory=site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{site.name}/"
        finally:
            server.shutdown()


@contextmanager
def visit(browser, base, name, viewport=LAPTOP):
    faults = []
    inside = (base, "data:", "blob:")
    with browser.new_context(viewport=viewport, reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith(inside) or faults.append(sent.url))
        page.goto(base + name)
        yield page
        assert page.locator("b").filter(has_text=re.compile("^x")).count() == 0
    assert faults == []


def rows(table):
    """The text of each cell, below the headings."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return table.locator("tr").evaluate_all(script)[1:]


def painted_share(canvas):
    """How much of a canvas is in colour. Axes and labels alone are grey."""
    return canvas.evaluate("""canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        let coloured = 0;
        for (let i = 0; i < data.length; i += 4) {
            coloured += data[i + 3] > 200 && Math.abs(data[i] - data[i + 2]) > 80;
        }
        return coloured / (data.length / 4);
    }""")


def is_wider_than_window(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def all_text(site):
    return "".join(file.read_text(errors="replace") for file in site.rglob("*") if file.is_file())


def card(page, title):
    return page.locator("figure").filter(has=page.get_by_role("heading", name=title, exact=True))
