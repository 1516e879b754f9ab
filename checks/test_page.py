"""The HTML page with 10,000 workers, in a real Chromium (on PATH, or named by $CHROMIUM)."""

import os
import random
import subprocess

from checks.programs import installed
from rayvitals.causes import Cause, Phase
from rayvitals.explain.page import render_page
from rayvitals.incident import Evidence
from tests.explain.journal_builder import Journal, report_of

HOSTILE = "</script><img src=x onerror=\"document.title='broken'\">"


def busy_cluster():
    chance = random.Random(1)
    nodes = [Journal(number + 1).device_inits(ok=30, failed=12 * (number == 5)) for number in range(8)]
    for pid in range(10_000):
        node, started = nodes[pid % 8], chance.uniform(0, 3600)
        ended = started + chance.expovariate(1 / 60)
        cause = Cause.DEVICE_INIT_FAILED if pid % 800 == 5 else None
        node.life(pid, started, ended, cause, HOSTILE if pid == 0 else "train", f"i{pid}")
        if cause:
            node.incident(f"i{pid}", cause, ended, pid=pid, evidence=(Evidence("worker_output", HOSTILE),))
    nodes[1].incident("crash", Cause.COLLECTIVE_CRASH, 2000, group="g", rank=3, phase=Phase.MODEL_WRAP)
    nodes[0].incident("lost", Cause.COLLECTIVE_PEER_LOST, 2001, group="g", rank=0)
    return nodes


def show(html, tmp_path):
    page = tmp_path / "page.html"
    page.write_text(html, encoding="utf-8")
    command = [
        installed(os.environ.get("CHROMIUM", "chromium"), "Chromium, or name it in $CHROMIUM"),
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", "--window-size=1280,1300"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"),
        *("--enable-logging=stderr", "--dump-dom", page.as_uri()),
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert ":CONSOLE" not in done.stderr
    return done.stdout


def test_ten_thousand_workers_are_drawn_and_log_text_stays_text(tmp_path):
    html = render_page(report_of(*busy_cluster()))
    shown = show(html, tmp_path)
    # The script writes this line last, after it has drawn.
    assert '<span id="census">10,000 workers, 16 incidents.</span>' in shown
    assert "<img" not in shown
    assert len(html) < 1_000_000


USER = """<script>
const canvas = document.querySelector("canvas"), box = canvas.getBoundingClientRect(), seen = [];
const mouse = (type, x, y) => canvas.dispatchEvent(
  new MouseEvent(type, { clientX: box.left + x, clientY: box.top + y }));
const middle = (LABEL_WIDTH + box.width - RIGHT_MARGIN) / 2, markY = AXIS_HEIGHT + MARK_HEIGHT / 2;
mouse("mousedown", middle - 100, 5); mouse("mouseup", middle + 100, 5);
seen.push(!byId("reset").hidden);
mouse("mousemove", middle, markY);
seen.push(byId("tip").textContent.split("\\n")[0]);
mouse("mousedown", middle, markY); mouse("mouseup", middle, markY);
seen.push(byId("failure-1").open);
byId("filter").value = "disk"; byId("filter").dispatchEvent(new Event("input"));
seen.push(byId("failure-1").hidden);
document.title = seen.join();
</script>"""


JOB_USER = """<script>
const visible = (selector) => all(selector).filter((element) => element.checkVisibility());
const seen = [], names = () => visible("tr a").map((link) => link.textContent);
const look = () => seen.push([names(), visible("details").length, byId("census").textContent].join("/"));
const set = (id, value, event) => { byId(id).value = value; byId(id).dispatchEvent(new Event(event)); };
look();
all("tr a").find((link) => link.textContent === "old").click(); look();
set("job", "", "change"); set("since", "900", "change"); look();
set("since", "", "change"); set("filter", "team=ads", "input"); look();
document.title = seen.join("|");
</script>"""


def test_jobs_are_listed_and_narrowed_by_a_click_a_time_or_a_label(tmp_path):
    node = Journal(1).job("fine", "succeeded", 7100, job_id="03000000")
    for name, job_id, at, team in (("old", "01000000", 10, "search"), ("new", "02000000", 7200, "ads")):
        node.driver(name, Cause.NATIVE_CRASH, at, job_id=job_id)
        node.job(name, "failed", at, job_id=job_id, incident_id=name, labels={"team": team, "note": HOSTILE})
    shown = show(render_page(report_of(node)).replace("Content-Security-Policy", "none") + JOB_USER, tmp_path)
    assert shown.partition("<title>")[2].partition("</title>")[0].split("|") == [
        "new,fine,old/2/0 workers, 2 incidents.",
        "old/1/0 workers, 1 incident.",
        "new,fine/1/0 workers, 1 incident.",
        "new/1/0 workers, 2 incidents.",
    ]
    assert "<img" not in shown


def test_zooming_pointing_clicking_and_filtering_work(tmp_path):
    node = Journal(1).life(1, 0, 100).incident("a", Cause.DISK_FULL, 5).incident("b", Cause.UNKNOWN, 50)
    # The page's policy would rightly refuse the script that stands in for the user.
    html = render_page(report_of(node)).replace("Content-Security-Policy", "none")
    assert "<title>true,unknown,true,true</title>" in show(html + USER, tmp_path)
