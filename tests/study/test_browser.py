"""JupyterLab's forms and the report, in Chromium. Set SCREENSHOTS to a folder to keep pictures of them."""

import os
import shutil
import socket
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 1400})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


def keep(view, name):
    if folder := os.environ.get("SCREENSHOTS"):
        view.screenshot(path=Path(folder, f"{name}.png"))


@pytest.fixture
def lab(workspace, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=test",
    ]
    options += ["--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    options += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    settings = tmp_path / "lab" / "user-settings" / "@jupyterlab"
    for name, content in {
        "notebook-extension/tracker": '{"windowingMode": "none"}',  # draws the cells that are out of view too
        "apputils-extension/notification": '{"fetchNews": "false"}',
    }.items():
        (path := settings / f"{name}.jupyterlab-settings").parent.mkdir(parents=True)
        path.write_text(content)
    command = [sys.executable, "-m", "lib", "lab", "--workspace", workspace, *options]
    with subprocess.Popen(command, env=os.environ | {"JUPYTER_CONFIG_DIR": str(tmp_path)}) as server:
        try:
            for _ in range(300):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/notebooks/09_ask.ipynb?token=test"
        finally:
            server.terminate()


def test_the_forms_answer_in_jupyterlab_and_text_stays_text(page, lab):
    page.goto(lab)
    page.get_by_text("Python 3 | Idle").wait_for()
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    forms = page.locator(".jupyter-widgets.widget-vbox")
    forms.nth(5).wait_for()
    expect = playwright.expect

    def ask(form, question):
        form.locator("input[type=text]").fill(question)
        form.locator("input[type=text]").press("Enter")

    ask(forms.nth(0), "How do I squash three commits before I push my branch?")
    expect(forms.nth(0).locator("tbody tr").first).to_contain_text("git (", timeout=60_000)
    ask(forms.nth(1), "<img src=x onerror=alert(1)> $x$ Why does my cat drop toys in her water bowl?")
    expect(forms.nth(1).locator("tbody tr").first).to_contain_text("cat", timeout=60_000)
    assert forms.locator("img, script, mjx-container").count() == 0
    ask(forms.nth(1), "Why does my cat drop toys in her water bowl?")

    ask(forms.nth(2), "Which painter founded the Bauhaus?")
    expect(forms.nth(2).locator("thead")).to_contain_text("It has no duplicate", timeout=60_000)
    forms.nth(3).locator(".noUi-handle").press("ArrowLeft")
    expect(forms.nth(3).locator("tbody")).to_contain_text("α = 0.00079", timeout=60_000)
    ask(forms.nth(4), "")  # every miss
    expect(forms.nth(4).locator("thead")).to_contain_text("miss 1 of", timeout=60_000)
    before = forms.nth(4).locator("tbody").inner_text()
    forms.nth(4).locator("input[type=number]").fill("1")
    forms.nth(4).locator("input[type=number]").press("Enter")
    expect(forms.nth(4).locator("tbody")).not_to_have_text(before, use_inner_text=True, timeout=60_000)
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    page.get_by_role("heading", name="Tags").last.evaluate("heading => heading.scrollIntoView()")
    keep(page, "ask")

    ask(forms.nth(0), "git " + "averylongidentifier" * 20 + " ".join(f"w{n}" for n in range(70)))
    expect(forms.nth(0)).to_contain_text("w69”:", timeout=60_000)
    page.evaluate("jupyterapp.commands.execute('application:toggle-left-area')")
    for width, theme in product(
        [1280, 1024, 390], ["Light", "Dark"] if os.environ.get("SCREENSHOTS") else ["Light"]
    ):
        page.set_viewport_size({"width": width, "height": 1000})
        page.evaluate(
            f"jupyterapp.commands.execute('apputils:change-theme', {{theme: 'JupyterLab {theme}'}})"
        )
        page.wait_for_timeout(3000 if os.environ.get("SCREENSHOTS") else 500)
        assert width < 1024 or page.locator(".study-answer").evaluate_all(OVERFLOWING) == 0
        question = forms.nth(4).locator("tbody td").first
        expect(question).to_have_css("text-align", "left")
        assert question.bounding_box()["width"] > 140
        for number in (0, 2, 4):
            forms.nth(number).evaluate("form => form.scrollIntoView()")
            keep(page, f"ask-{width}-{theme}-{number}")

    assert page.locator(".study-saved:visible").count() == 0
    page.set_viewport_size({"width": 1280, "height": 1400})
    page.evaluate("jupyterapp.commands.execute('docmanager:save').then(() => 0)")
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll().then(() => 0)")
    page.reload()
    page.get_by_text("model not found").nth(5).wait_for(state="attached")
    assert page.get_by_text("model not found").locator("visible=true").count() == 0
    expect(page.locator(".study-saved").first).to_contain_text("driven by")
    assert page.locator(".study-saved:visible").count() == 6
    page.get_by_role("heading", name="Tags").last.evaluate("heading => heading.scrollIntoView()")
    keep(page, "ask-saved")


OVERFLOWING = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"


@pytest.mark.parametrize(("width", "scheme"), [(390, "light"), (1024, "dark"), (1920, "light")])
def test_the_report_reads_on_any_screen(page, workspace, width, scheme):
    page.set_viewport_size({"width": width, "height": 900})
    page.emulate_media(color_scheme=scheme)
    page.goto((workspace / "results" / "sample" / "report" / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#findings .scroll, math[display=block]").evaluate_all(OVERFLOWING) == 0
    assert width < 1024 or page.locator(".output_subarea:has(table)").evaluate_all(OVERFLOWING) == 0
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") > 20
    assert page.locator("math[display=block] mfrac").first.bounding_box()["height"] > 25
    assert page.locator("main style, details").count() == 0 and "_solution" not in page.inner_text("main")
    keep(page, f"report-{width}-{scheme}")

    page.locator("#findings").get_by_role("link", name="Attention matters").click()
    playwright.expect(page.get_by_role("heading", name="Attention, at equal size")).to_be_in_viewport()
    playwright.expect(page.locator(".back:visible, nav").last).to_be_in_viewport()
    page.locator("#depth-or-attention-11_until_level a").click()
    playwright.expect(page.locator("#findings #depth-or-attention")).to_be_in_viewport()
    assert page.locator(".output_subarea img:not(button.figure img)").count() == 0
    figure = page.locator("[id='04_bert_finetune'] .figure img").nth(2)
    figure.scroll_into_view_if_needed()
    keep(page, f"lesson-{width}-{scheme}")
    before, enlarged = figure.bounding_box(), page.locator("dialog img")
    figure.click()
    assert enlarged.bounding_box()["width"] > before["width"]
    page.mouse.wheel(0, 500)
    page.wait_for_timeout(200)
    keep(page, f"enlarged-{width}-{scheme}")
    page.keyboard.press("Escape")
    page.wait_for_function("() => history.state === null")
    playwright.expect(figure).to_be_in_viewport()
    assert not enlarged.is_visible() and figure.bounding_box() == before
    figure.click()
    page.go_back()
    playwright.expect(enlarged).to_be_hidden()
