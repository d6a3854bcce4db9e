"""Redraws the pictures of the HTML report in docs/images. It needs Chromium and Playwright."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
# For each picture, the list to show and the link to open in it.
VIEWS = {"causes": ("causes", "requests.post"), "budget": ("endpoints", "POST /checkout")}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        command = [sys.executable, "-m", "deadline_lint", "budget", "--no-cache", "--output"]
        subprocess.run([*command, report], cwd=ROOT / "fixtures/example", check=True)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 1280, "height": 720})
        page.goto(report.as_uri())
        for name, (tab, link) in VIEWS.items():
            page.locator("#tabs").get_by_text(tab).click()
            page.locator("#rows").get_by_role("link", name=link).click()
            height = page.evaluate(
                "document.querySelector('#detail > :last-child').getBoundingClientRect().bottom"
            )
            page.set_viewport_size({"width": 1280, "height": round(height) + 34})
            page.screenshot(path=ROOT / "docs/images" / f"{name}.png")


if __name__ == "__main__":
    main()
