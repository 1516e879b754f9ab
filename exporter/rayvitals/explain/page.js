"use strict";
// Text from logs reaches the page only through textContent and fillText.
const MAX_LANES = 24, LABEL_WIDTH = 170, AXIS_HEIGHT = 24, MARK_HEIGHT = 16, RIGHT_MARGIN = 12;
const TICK_SECONDS = [0.01, 0.1, 0.5, 1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10800, 21600, 86400];

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const allMarks = data.marks.map(([lane, start, end, root, cause, failure]) => (
  { lane, start, end: end ?? start, root, cause: data.words[cause], failure }));
const allWorkers = data.workers.map(([lane, start, end, failed, outcome, pid, name, failure, job]) => (
  { lane, start, end, failed, outcome: data.words[outcome], pid, name: data.words[name], failure, job }));
const stamp = (seconds) => new Date(seconds * 1000).toJSON() ?? "";
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const newest = [...allMarks, ...allWorkers].map((item) => item.end ?? item.start)
  .concat(all("[data-time]").map((element) => Number(element.dataset.time))).reduce((a, b) => Math.max(a, b), 0);

function chosen() {
  const since = byId("since")?.value;
  return { job: byId("job")?.value ?? "", start: since ? newest - Number(since) : -Infinity };
}

function filterFailures() {
  const { job, start } = chosen(), wanted = byId("filter").value.toLowerCase();
  const matches = (element) => element.textContent.toLowerCase().includes(wanted);
  const isRecent = (element) => !element.dataset.time || Number(element.dataset.time) >= start;
  const rows = new Map(all("tr[data-job]").map((row) => [row.dataset.job, row]));
  for (const section of all("section[data-job]")) {
    const row = rows.get(section.dataset.job), failures = all("details", section);
    const named = matches(section.querySelector("h2")) || Boolean(row && matches(row));
    for (const failure of failures) {
      // A job that failed just now keeps its root, however old that is.
      const isRoot = failure === failures[0] && row?.className === "failed";
      failure.hidden = !((named || matches(failure)) && (isRoot || isRecent(failure)));
    }
    const found = failures.some((failure) => !failure.hidden) || (named && section.dataset.job !== "");
    section.hidden = !(found && isRecent(section) && (job === "" || job === section.dataset.job));
    section.classList.toggle("chosen", job !== "");
    if (row) row.hidden = section.hidden;
  }
}

function drawTimeline() {
  const { job, start } = chosen(), own = new Set(data.failuresOfJobs[job]);
  const marks = allMarks.filter((mark) => mark.end >= start && (job === "" || own.has(mark.failure)));
  const workers = allWorkers.filter((worker) => (
    (worker.end ?? Infinity) >= start && (job === "" || worker.job === Number(job))));
  byId("timeline").hidden = !(marks.length || workers.length);
  timeline = byId("timeline").hidden ? undefined : new Timeline(document.querySelector("canvas"), marks, workers);
  byId("census").textContent = `${counted(workers.length, "worker")}, ${counted(marks.length, "incident")}.`;
}

function chooseJob(job) {
  byId("job").value = job;
  filterFailures();
  drawTimeline();
  const root = byId(`job-${job}`)?.querySelector("details");
  if (root) root.open = true;
}

function showFailure(number) {
  let failure = byId(`failure-${number}`);
  // A failure that ended several jobs has its id under the first of them.
  if (failure.parentElement.hidden) failure = byId(`job-${chosen().job}`)?.querySelector("details") ?? failure;
  failure.hidden = failure.parentElement.hidden = false;
  failure.open = true;
  failure.scrollIntoView({ block: "center" });
}

// One lane a node, the worst first. In a large cluster the quiet ones share the last lane.
function makeLanes(marks, workers) {
  const byNode = new Map();
  for (const [kind, items] of [["marks", marks], ["workers", workers]]) {
    for (const item of items) {
      if (!byNode.has(item.lane)) byNode.set(item.lane, { name: data.words[item.lane], marks: [], workers: [] });
      byNode.get(item.lane)[kind].push(item);
    }
  }
  const trouble = (lane) => lane.marks.filter((m) => m.root).length + lane.workers.filter((l) => l.failed).length;
  const lanes = [...byNode.values()].map((lane) => ({ ...lane, trouble: trouble(lane) }))
    .sort((a, b) => b.trouble - a.trouble || a.name.localeCompare(b.name, "en", { numeric: true }));
  if (lanes.length > MAX_LANES) {
    const rest = lanes.splice(MAX_LANES - 1);
    const merged = (kind) => rest.flatMap((lane) => lane[kind]);
    lanes.push({ name: `${rest.length} other nodes`, marks: merged("marks"), workers: merged("workers") });
  }
  return lanes;
}

// A worker takes the first free row, so a lane is as tall as its busiest moment, up to a limit.
function layOut(lanes) {
  const tallest = Math.max(30, Math.min(200, 480 / lanes.length));
  let top = AXIS_HEIGHT;
  for (const lane of lanes) {
    const busyUntil = [];
    for (const worker of lane.workers.sort((a, b) => a.start - b.start)) {
      const free = busyUntil.findIndex((time) => time <= worker.start);
      worker.row = free < 0 ? busyUntil.length : free;
      busyUntil[worker.row] = worker.end ?? Infinity;
    }
    lane.workers.sort((a, b) => a.failed - b.failed);
    lane.marks.sort((a, b) => a.root - b.root);
    lane.rowHeight = Math.min(10, tallest / Math.max(1, busyUntil.length));
    lane.top = top;
    top += Math.max(40, MARK_HEIGHT + busyUntil.length * lane.rowHeight + 6);
  }
  return Math.ceil(top);
}

class Timeline {
  constructor(canvas, marks, workers) {
    this.canvas = canvas;
    this.lanes = makeLanes(marks, workers);
    this.height = layOut(this.lanes);
    let first = Infinity, last = -Infinity;
    for (const item of [...marks, ...workers]) {
      first = Math.min(first, item.start);
      last = Math.max(last, item.end ?? item.start);
    }
    const margin = Math.max(0.5, (last - first) / 100);
    this.whole = [first - margin, last + margin];
    canvas.onmousedown = (event) => { this.dragFrom = event.offsetX; };
    canvas.onmousemove = (event) => this.hover(event);
    canvas.onmouseup = (event) => this.release(event);
    canvas.onmouseleave = () => { this.dragFrom = undefined; byId("tip").hidden = true; this.draw(); };
    byId("reset").onclick = () => this.show(this.whole);
    this.show(this.whole);
  }

  show(range) {
    [this.from, this.to] = range;
    byId("reset").hidden = range === this.whole;
    this.draw();
  }

  x(time) { return LABEL_WIDTH + (time - this.from) / (this.to - this.from) * this.plotWidth; }

  time(x) { return this.from + (x - LABEL_WIDTH) / this.plotWidth * (this.to - this.from); }

  draw() {
    const { canvas } = this, width = canvas.clientWidth, theme = getComputedStyle(canvas);
    const colors = Object.fromEntries(["ink", "faint", "line", "root", "cascade", "failed", "routine", "running"]
      .map((name) => [name, theme.getPropertyValue(`--${name}`)]));
    this.plotWidth = width - LABEL_WIDTH - RIGHT_MARGIN;
    canvas.width = width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    canvas.style.height = `${this.height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    this.drawAxis(pen, colors);
    for (const lane of this.lanes) this.drawLabel(pen, colors, lane, width);
    pen.rect(LABEL_WIDTH, 0, width, this.height);
    pen.clip();
    this.targets = [];
    for (const lane of this.lanes) this.drawLane(pen, colors, lane);
  }

  drawAxis(pen, colors) {
    const least = (this.to - this.from) / Math.max(1, this.plotWidth / 100);
    const step = TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / 86400) * 86400;
    const shown = step >= 10800 ? [5, 16] : [11, step < 1 ? 22 : 19];
    pen.fillStyle = colors.faint;
    pen.fillText(stamp(this.from).slice(0, 10), 0, 14);
    for (let tick = 0, first = Math.ceil(this.from / step); tick < 50; tick++) {
      const time = (first + tick) * step;
      if (time > this.to) break;
      pen.fillStyle = colors.line;
      pen.fillRect(this.x(time), 4, 1, this.height);
      pen.fillStyle = colors.faint;
      const text = stamp(time + 0.0005).slice(...shown).replace("T", " "), left = this.x(time) + 4;
      if (left + pen.measureText(text).width <= this.x(this.to) + RIGHT_MARGIN) pen.fillText(text, left, 14);
    }
  }

  drawLabel(pen, colors, lane, width) {
    const failed = lane.workers.filter((worker) => worker.failed).length;
    pen.fillStyle = colors.line;
    pen.fillRect(0, lane.top, width, 1);
    pen.fillStyle = colors.ink;
    const name = lane.name.length > 24 ? `${lane.name.slice(0, 11)}\u2026${lane.name.slice(-12)}` : lane.name;
    pen.fillText(name, 0, lane.top + 16, LABEL_WIDTH - 8);
    if (!lane.workers.length) return;
    pen.fillStyle = failed ? colors.root : colors.faint;
    const census = counted(lane.workers.length, "worker") + (failed ? `, ${failed} failed` : "");
    pen.fillText(census, 0, lane.top + 32, LABEL_WIDTH - 8);
  }

  drawLane(pen, colors, lane) {
    for (const worker of lane.workers) {
      if (worker.start > this.to || (worker.end ?? Infinity) < this.from) continue;
      const left = this.x(Math.max(worker.start, this.from)), right = this.x(Math.min(worker.end ?? this.to, this.to));
      // A failed worker stays visible however thin its row is.
      const least = worker.failed ? 3 : 1, top = lane.top + MARK_HEIGHT + worker.row * lane.rowHeight;
      const height = Math.max(least, lane.rowHeight - (lane.rowHeight > 3 ? 1 : 0));
      const box = [left, top, Math.max(least, right - left - 1), height];
      pen.fillStyle = worker.failed ? colors.failed : worker.end === null ? colors.running : colors.routine;
      pen.fillRect(...box);
      this.targets.push({ box, item: worker });
    }
    for (const mark of lane.marks) {
      const x = this.x(mark.start), y = lane.top + MARK_HEIGHT / 2 + 1;
      pen.fillStyle = mark.root ? colors.root : colors.cascade;
      pen.fillRect(x, y - 0.5, this.x(mark.end) - x, 1);
      pen.fill(new Path2D(`M${x} ${y - 6}l6 6l-6 6l-6 -6z`));
      this.targets.push({ box: [x - 6, y - 6, 12, 12], item: mark });
    }
  }

  itemAt({ offsetX: x, offsetY: y }) {
    return x < LABEL_WIDTH ? undefined : this.targets.findLast(({ box: [left, top, width, height] }) => (
      x >= left - 1 && x <= left + width + 1 && y >= top && y <= top + height))?.item;
  }

  hover(event) {
    const tip = byId("tip"), item = this.dragFrom === undefined && this.itemAt(event);
    tip.hidden = !item;
    if (this.dragFrom !== undefined) {
      this.draw();
      const pen = this.canvas.getContext("2d");
      pen.fillStyle = "#80808040";
      pen.fillRect(this.dragFrom, 0, event.offsetX - this.dragFrom, this.height);
    }
    if (!item) return;
    const ending = item.end === null ? "no end recorded" : `${item.outcome} after ${(item.end - item.start).toFixed(1)} s`;
    const what = item.cause ?? `${item.name || "worker"}, pid ${item.pid}\n${ending}`;
    tip.textContent = `${what}\n${data.words[item.lane]}, ${stamp(item.start)}`;
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - 340)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  }

  release(event) {
    const ends = [this.dragFrom ?? event.offsetX, event.offsetX].sort((a, b) => a - b);
    this.dragFrom = undefined;
    if (ends[1] - ends[0] > 5) {
      const [from, to] = ends.map((x) => this.time(Math.max(x, LABEL_WIDTH)));
      this.show([from, Math.max(to, from + 0.05)]);
    } else {
      const failure = this.itemAt(event)?.failure ?? null;
      if (failure !== null) showFailure(failure);
    }
  }
}

let timeline;
addEventListener("resize", () => timeline?.draw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => timeline?.draw();
if (byId("filters")) {
  byId("job").hidden = byId("job").length < 3;
  byId("filter").oninput = filterFailures;
  byId("job").onchange = byId("since").onchange = () => chooseJob(byId("job").value);
}
for (const link of all("tr a")) {
  link.onclick = (event) => {
    event.preventDefault();
    chooseJob(link.closest("tr").dataset.job);
  };
}
drawTimeline();
