"""Uses the web UI in headless Chromium: browser.py SQUALL SHOP, with SQUALL_CONFIG set.

The checks run in order, on one cluster.
"""

import json
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

SQUALL, SHOP = sys.argv[1:]
# Names have no slash.
NAME = "<img src=x onerror=alert(1)> \"'&amp; #?%2e+é"
REMARK = "</pre><script>alert(2)</script><b id=planted>bold</b>"
# For a busy machine. It says nothing about speed.
PATIENCE_MS = 60_000
LINK = re.compile(r"(http://\S+)/#token=\S+")

surprises = []


def squall(*arguments):
    return subprocess.run(
        [SQUALL, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def status():
    return json.loads(squall("status", "shop", "--json"))


def visit(browser, address):
    """Opens an address in a fresh profile, which notes whatever no page should do."""
    page = browser.new_context().new_page()
    page.set_default_timeout(PATIENCE_MS)
    origin = "/".join(address.split("/")[:3])

    def note(is_surprise, what):
        if is_surprise:
            surprises.append(what)

    page.on("pageerror", surprises.append)
    page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda it: note("Content Security Policy" in it.text, it.text))
    page.on("request", lambda it: note(origin not in it.url, it.url))
    page.goto(address)
    return page


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).first.click()


def overview(page):
    follow(page.locator(".trail"), "shop")
    expect(card(page, "Graph")).to_be_visible()


def nothing_is_planted(page):
    expect(page.locator("#planted, main img, body script, dialog img")).to_have_count(0)


def act(page, verb):
    button(page.locator("main"), verb).click()
    button(page.get_by_role("dialog"), verb).click()


def has_status(page, text):
    expect(page.locator(".title .pill")).to_have_text(text)


def only_a_token_signs_in(browser, link, origin):
    page = visit(browser, f"{origin}/#token=wrong")
    page.get_by_label("Token").fill("wrong too")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_label("Token").fill(link)
    button(page, "Sign in").click()
    expect(card(page, "Topologies")).to_contain_text("Nothing runs yet")

    page.goto(f"{origin}/#token=wrong")
    page.wait_for_url(f"{origin}/#/")
    page.reload()
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0
    page.close()


def the_cluster_is_listed(page):
    expect(card(page, "Supervisors").locator("tbody tr")).to_have_count(2)
    assert "token" not in page.url
    expect(card(page, "Nimbuses")).to_contain_text("Leader")
    expect(card(page, "Topologies")).to_contain_text("Keys are skewed")

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    button(page, "Light or dark").click()
    page.reload()
    follow(page, "shop")
    assert background() != light


def the_topology_shows_its_flow(page):
    graph = card(page, "Graph")
    expect(graph.locator(".node")).to_have_count(5)
    expect(graph.locator(".edge b")).to_have_text([re.compile(r"^[1-9][\d.]*k?/s$")] * 4)
    expect(graph.locator(".node.warn strong")).to_have_text("score")
    for title, lines in [("Throughput", 2), ("Latency, emit to ack", 3)]:
        expect(card(page, title).locator("path.line[d*=L]")).to_have_count(lines)
    expect(card(page, "Recent errors")).to_contain_text(REMARK)
    expect(card(page, "Workers").get_by_text("Ready")).to_have_count(2)
    with page.expect_response(lambda reply: "history?seconds=10800" in reply.url and reply.ok):
        button(page, "3h").click()
    expect(card(page, "Failures by cause")).to_contain_text(re.compile("last 3 hours.*Errors"))
    nothing_is_planted(page)

    follow(page, "See its tasks →")
    expect(card(page, "Tasks").locator("tbody tr")).to_have_count(4)
    # The marked task has the hot key's two thirds, and its part of the rest.
    expect(card(page, "Tasks").locator("tr.warn .meter").first).to_have_text(
        re.compile(r"[678]\d%")
    )


def users_text_stays_text(page):
    overview(page)
    card(page, "Graph").get_by_text(NAME).click()
    expect(page.locator("h1")).to_have_text(NAME)
    expect(card(page, "Recent errors")).to_contain_text(REMARK)
    tuples = card(page, "Live tuples")
    tuples.get_by_label("Stream").select_option("large")
    button(tuples, "Peek").click()
    large = re.compile(rf"id: \d*[02468]?0, .*{re.escape(REMARK)}")
    expect(tuples.locator("pre").first).to_have_text(large)
    nothing_is_planted(page)

    follow(card(page, "Tasks"), "Log")
    page.get_by_label("Filter").fill("REFUSING")
    expect(page.locator(".log pre").first).to_have_text(f"refusing: {REMARK}")
    nothing_is_planted(page)
    with page.expect_response(lambda reply: reply.request.method == "POST" and reply.ok):
        page.get_by_label("Level").select_option("DEBUG")
    page.reload()
    expect(page.get_by_label("Level")).to_have_value("DEBUG")

    follow(page, "Settings")
    expect(card(page, "Settings")).to_contain_text("<b>mood</b>")
    nothing_is_planted(page)


def a_flamegraph_is_taken(page):
    follow(page, "Flamegraph")
    page.get_by_label("Duration").select_option("2")
    button(page, "Take a flamegraph").click()
    score = page.locator(".flames").get_by_text("bolt score", exact=True)
    score.click()
    expect(score).to_have_attribute("style", re.compile(r"width: (100|99\.9+\d*)%"))
    page.get_by_label("Search").fill("BOLT SCORE")
    expect(score).to_have_class("found")
    with page.expect_download() as download:
        follow(page, "Download")
    assert "<title>bolt score (" in Path(download.value.path()).read_text()
    nothing_is_planted(page)


def the_read_token_only_looks(browser):
    page = visit(browser, squall("ui", "--read-only").strip())
    follow(page, "shop")
    expect(card(page, "Graph")).to_be_visible()
    expect(button(page, "Kill")).to_have_count(0)
    follow(card(page, "Components"), "score")
    expect(card(page, "Tasks")).to_be_visible()
    expect(button(page, "Peek")).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)
    page.go_back()
    follow(card(page, "Components"), NAME)
    expect(page.get_by_text("its text needs the full token").first).to_be_visible()
    page.close()


class OtherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<form method=post><button>Go</button></form><iframe></iframe>")


def another_origin_cannot_act(page, origin):
    server = ThreadingHTTPServer(("127.0.0.1", 0), OtherSite)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # In the profile that is signed in.
    other = page.context.new_page()
    other.goto(f"http://127.0.0.1:{server.server_port}/")
    action = f"{origin}/api/v1/topology/shop/deactivate"
    send = "([url, how]) => fetch(url, {method: 'POST', ...how}).then(it => it.type, it => it.name)"
    assert other.evaluate(send, [action, {"mode": "no-cors", "credentials": "include"}]) == "opaque"
    # Not even with the token, since the server allows no other origin to set the header.
    token = squall("ui").split("#token=")[1].strip()
    bearing = {"headers": {"Authorization": f"Bearer {token}"}}
    assert other.evaluate(send, [action, bearing]) == "TypeError"

    with other.expect_console_message(lambda it: "frame-ancestors" in it.text):
        other.locator("iframe").evaluate("(frame, url) => { frame.src = url }", origin)
    other.locator("form").evaluate("(form, url) => { form.action = url }", action)
    with other.expect_response(action) as reply:
        button(other, "Go").click()
    assert reply.value.status == 401
    assert status()["status"] == "ACTIVE"
    other.close()
    server.shutdown()


def actions_ask_first(page):
    overview(page)
    dialog = page.get_by_role("dialog")
    for verb in ["Deactivate", "Rebalance", "Kill"]:
        button(page, verb).click()
        expect(dialog).to_contain_text(f"{verb} shop?")
        # A stray Enter lands on Cancel.
        page.keyboard.press("Enter")
        expect(dialog).to_have_count(0)
    assert status()["status"] == "ACTIVE"

    act(page, "Deactivate")
    has_status(page, "Inactive")
    act(page, "Activate")
    has_status(page, "Active")

    button(page, "Rebalance").click()
    nothing_is_planted(page)
    dialog.get_by_label("Workers").fill("999")
    button(dialog, "Rebalance").click()
    expect(dialog.get_by_role("alert")).to_contain_text("workers")
    dialog.get_by_label("Workers").fill("1")
    dialog.get_by_label(NAME).fill("3")
    button(dialog, "Rebalance").click()
    expect(page.locator(".title")).to_contain_text("Active1 worker · 10 tasks")
    expect(page.locator(".node", has_text=NAME)).to_contain_text("bolt × 3")

    act(page, "Kill")
    follow(page, "See what is running")
    expect(card(page, "Topologies")).to_contain_text("Nothing runs yet")


def a_local_run_is_shown_until_it_ends(browser):
    command = [SHOP, "--ui", "--windowed", "--for", "300"]
    job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        page = visit(browser, next(filter(None, map(LINK.search, job.stderr)))[0])
        # The job allows its orders to be an hour late.
        expect(page.locator(".tiles")).to_contain_text(re.compile(r"Watermark lag1h \dm"))
        expect(page.locator(".tiles")).to_contain_text(re.compile(r"Checkpoint \d+s ago"))
        expect(button(page, "Rebalance")).to_have_count(0)
        act(page, "Kill")
        job.communicate(timeout=PATIENCE_MS / 1000)
        expect(page.locator(".trouble")).to_contain_text("does not answer")
    finally:
        job.kill()


expect.set_options(timeout=PATIENCE_MS)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    link, origin = LINK.search(squall("ui")).group(0, 1)
    only_a_token_signs_in(browser, link, origin)
    job_arguments = ["--checker", NAME, "--remark", REMARK]
    squall("submit", SHOP, "--workers", "2", "-c", "<b>mood</b>=calm", "--", *job_arguments)
    page = visit(browser, link)
    the_cluster_is_listed(page)
    the_topology_shows_its_flow(page)
    users_text_stays_text(page)
    a_flamegraph_is_taken(page)
    the_read_token_only_looks(browser)
    another_origin_cannot_act(page, origin)
    actions_ask_first(page)
    a_local_run_is_shown_until_it_ends(browser)
    assert not surprises, surprises
