"""The status page and the report, in headless Chromium."""

import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait
from support import GEMM, run, running, write_program

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium-driver")

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
# Once the file `broken` exists, it refuses any generated code that it has not built before.
COMPILER = f"""for word; do case $word in *.c) source=$word;; esac; done
if [ -n "$source" ] && grep -q kt_ "$source"; then
  seen=seen-$(cksum <"$source" | tr -d ' ')
  [ -e broken ] || touch "$seen"
  [ -e "$seen" ] || {{ echo '{MARKUP}'; exit 1; }}
fi
exec cc "$@"
"""


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(flag)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Farm:
    """A daemon with TLS and tokens, which later commands use."""

    def __init__(self, stack, monkeypatch):
        self.stack = stack
        Path("gemm.kern").write_text(GEMM)
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test"
        run(*f"{make} -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert".split())
        self.tokens = {
            role: run("kerntune", "token", "create", role, "--role", role, "--db=db").stdout.strip()
            for role in ("read", "admin")
        }
        serve = "serve --listen=127.0.0.1:0 --http=127.0.0.1:0 --db=db --require-tokens"
        self.daemon = self.start(*serve.split(), "--tls-cert=cert", "--tls-key=key")
        address, self.http = (self.daemon.stdout.readline().split()[-1] for _ in range(2))
        self.url = f"https://anyone:{self.tokens['read']}@{self.http}/"
        monkeypatch.setenv("KERNTUNE_SERVER", address)
        monkeypatch.setenv("KERNTUNE_TLS_CA", "cert")
        monkeypatch.setenv("KERNTUNE_TOKEN", self.tokens["admin"])

    def start(self, *arguments, **options):
        return self.stack.enter_context(running(*arguments, **options))

    def add_worker(self, name, compiler='exec cc "$@"'):
        environment = os.environ | {"KERNTUNE_CC": str(write_program("compiler", compiler))}
        self.start("worker", "--device=cpu", f"--name={name}", env=environment)


@pytest.fixture
def farm(monkeypatch, browser):
    with ExitStack() as stack:
        browser.get_log("browser")
        yield Farm(stack, monkeypatch)
        browser.get("about:blank")


def find(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def wait_until(browser, condition):
    ignored = [StaleElementReferenceException]
    return WebDriverWait(browser, 60, 0.1, ignored).until(lambda _: condition())


def wait_for_text(browser, selector, text):
    wait_until(browser, lambda: any(text in one.text for one in find(browser, selector)))


def press(browser, *keys):
    webdriver.ActionChains(browser).send_keys(*keys).perform()


def tab_to(browser, selector):
    for _ in range(30):
        if browser.switch_to.active_element in find(browser, selector):
            return
        press(browser, Keys.TAB)
    raise AssertionError(f"the keyboard does not reach {selector}")


def check_page(browser):
    """It has no markup from outside, breaks no policy, fits a phone, and has two themes."""
    assert not find(browser, "img, b")
    assert not browser.get_log("browser")
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    grounds = set()
    for theme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": theme}]
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        grounds.add(find(browser, "body")[0].value_of_css_property("background-color"))
    assert len(grounds) == 2


def test_the_page_follows_a_job_without_reloading(browser, farm):
    browser.get(f"https://{farm.http}/")
    assert not find(browser, "#workers")
    browser.get_log("browser")
    browser.get(farm.url)
    wait_for_text(browser, "#workers", "No worker")
    browser.execute_script("window.kept = true")

    job = run("kerntune", "tune", "gemm.kern", "--trials=100000", "--detach").stdout.strip()
    wait_for_text(browser, "#jobs .queued", "queued")
    wait_for_text(browser, "#jobs .message", "worker")
    tab_to(browser, "#jobs .scroll")
    farm.add_worker(MARKUP)
    wait_for_text(browser, "#workers", MARKUP)
    wait_for_text(browser, "#jobs .running", "running")

    def trials():
        return int(find(browser, "#jobs td")[5].text)

    first = wait_until(browser, trials)
    wait_until(browser, lambda: trials() > first)
    run("kerntune", "cancel", job)
    wait_for_text(browser, "#jobs", "cancelled")
    assert browser.execute_script("return window.kept")
    assert browser.switch_to.active_element in find(browser, "#jobs .scroll")
    check_page(browser)

    farm.daemon.kill()
    wait_for_text(browser, "#trouble", "Out of date")


def test_the_keyboard_leads_to_a_kernel_whose_messages_stay_text(browser, farm):
    farm.add_worker("one", COMPILER)
    run("kerntune", "tune", "gemm.kern", "--set=M=6,77", "--trials=1", "--threads=1")
    run("kerntune", "tune", "gemm.kern", "--set=M=77", "--trials=1", "--threads=2")
    Path("broken").touch()
    run("kerntune", "tune", "gemm.kern", "--set=M=77", "--trials=4", "--threads=1")

    browser.get(farm.url)
    tab_to(browser, "a[href=results]")
    press(browser, Keys.ENTER)
    wait_until(browser, lambda: len(find(browser, "tbody tr")) == 3)
    tab_to(browser, "input")
    press(browser, "GEMM 77", Keys.TAB, Keys.DOWN, Keys.TAB, Keys.ENTER)
    wait_until(browser, lambda: len(find(browser, "tbody tr")) == 1)
    check_page(browser)
    tab_to(browser, "tbody a")
    press(browser, Keys.ENTER)
    wait_for_text(browser, "h1", "gemm M=77")

    def check_kernel():
        wait_for_text(browser, "[aria-label=Failures]", MARKUP)
        wait_for_text(browser, "[aria-label='Other devices']", "2 threads")
        assert find(browser, "svg .baseline") and len(find(browser, "svg .failure")) >= 3
        tab_to(browser, ".source summary")
        press(browser, Keys.ENTER)
        wait_for_text(browser, ".source pre", "#include <")
        check_page(browser)

    check_kernel()
    report = ["report", "gemm.kern", "--set=M=77,5", "--threads=1", "-o", "report.html"]
    assert "gemm[M=5] is not in the cache" in run("kerntune", *report, status=3).stderr
    browser.get(Path("report.html").absolute().as_uri())
    wait_for_text(browser, "#time", "over 1 of 2 kernels")
    check_kernel()
    assert not find(browser, "script, [src], [href]:not([href^='#'], [href^='data:'])")


def test_a_workers_error_stays_text(browser, farm):
    farm.add_worker("one", f"[ \"$1\" != -v ] || exec cc -v\necho '{MARKUP}'; exit 1")
    subprocess.run(["kerntune", "tune", "gemm.kern"], capture_output=True)
    browser.get(farm.url)
    for section in ("#workers", "#jobs"):
        find(browser, f"{section} summary")[0].click()
        wait_for_text(browser, f"{section} pre", MARKUP)
    check_page(browser)
