import { charts } from "./chart.js";
import { $, html, show } from "./dom.js";
import { amount, clockOf, count, digitsFor, duration, seconds } from "./words.js";

const REFRESH_MS = 3000, FORECAST_MS = 15000, PATIENCE_MS = 10000, STILL_MS = 1000;
const HORIZON = 24, CHARTS_A_PAGE = 12, MOST_NAMED = 5;
const BASE = `${location.origin}${location.pathname}`;
let overview, clock, story, forecast = {}; // What the server last said.
let heard = null, pointed = 0, pressed = false, pointer = null, page = 0, turn = 0, timer;

const keyInAddress = () => new URLSearchParams(location.hash.slice(1)).get("key");
const address = (key) => `#${new URLSearchParams({ key })}`;
const text = (kind, words) => html("span", { class: kind }, words);

class Refused extends Error {}

async function ask(path, parameters, order) {
  const post = order && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(order) };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const response = await fetch(`${BASE}${path}?${new URLSearchParams(parameters)}`, { signal, ...post });
  if (response.ok || path === "health") return response.json();
  throw Object.assign(new Refused((await response.json()).detail), { status: response.status });
}

// An incident's state, start and length. An open one lasts up to its key's `last` row.
function course(event, last) {
  const isOpen = event.state === "open", row = event.key_row ?? event.row;
  const start = clock.timed ? seconds(event.opened) : event.since;
  const end = isOpen ? Math.min(last, seconds(overview.latest) ?? Infinity) : clock.timed ? seconds(event.time) : row;
  return [
    text(isOpen && !event.muted ? "bad" : "faint", isOpen ? `${event.muted ? "muted, " : ""}open since ` : `${event.reason}; opened `),
    text("when", start === null ? "long ago" : clock.label(start)),
    ...(start !== null && end > start ? [", ", text("length", `for ${clock.length(end - start)}`)] : []),
  ];
}

function named(words) {
  const rest = words.length - MOST_NAMED;
  return [...words.slice(0, MOST_NAMED), ...(rest > 0 ? [`and ${rest} more`] : [])].join("; ");
}
const identity = (event) => ({ "data-id": JSON.stringify([event.key, event.id, event.opened]) });

function showKeys() {
  const chosen = keyInAddress(), left = overview.matching - overview.keys.length;
  show($("keys"), ...overview.keys.map(({ key, open, silent, muted, trouble }) => html("li", { "data-id": key }, html(
    "a", { href: address(key), ...(key === chosen && { "aria-current": "true" }) },
    text("name", key),
    text(muted ? "muted" : "bad", muted ? "muted" : silent ? "silent" : open ? `${open} open` : ""),
    html("span", { class: "faint", title: overview.classes ? "Log loss" : "Incident score" }, trouble?.toFixed(1)),
  ))));
  show($("more"), left ? `${count(left, "calmer key")} not shown` : overview.matching ? "" : "No key matches");
  const rest = overview.more_incidents ? `${overview.more_incidents} more: find their key` : overview.incidents.length ? "" : "None";
  show($("all"), ...overview.incidents.map((event) => html("li", identity(event), html(
    "a", { href: address(event.key ?? "") },
    html("div", {}, html("strong", {}, event.key), ` ${named(event.columns)}`), html("div", {}, ...course(event, event.last)),
  ))), rest && html("li", { class: "faint" }, rest));
}

function request({ key, time, outcome }) {
  const when = time.length > 1 ? time.map((name) => [name, "…"]) : [[time[0] ?? "time", `${new Date().toISOString().slice(0, 19)}Z`]];
  const keys = key?.split(",").map((name) => [name, "web1"]) ?? [];
  const row = Object.fromEntries([...when, ...keys, ["cpu", 41.5], ...(outcome ? [[outcome, 1]] : [])]);
  const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;
  return `curl ${quoted(`${BASE}rows`)} -H 'Content-Type: application/json' -d ${quoted(JSON.stringify([row]))}`;
}

function showOverview() {
  const { count: keys, open, silent, muted, latest, roles } = overview;
  const counts = [roles.key && count(keys, "key"), count(open, "open incident"), roles.key && `${silent} silent`, muted && `${muted} muted`];
  show($("status"), text(open || silent ? "bad" : "faint", counts.filter(Boolean).join(" · ")));
  show($("clock"), [latest && `Latest row ${clock.label(seconds(latest))}`, clock.name].filter(Boolean).join(" · "));
  document.title = `${open + silent ? `(${open + silent}) ` : ""}bayes-rrnade`;
  $("empty").hidden = keys > 0;
  if (!keys && !$("request").textContent) show($("request"), request(roles));
  document.querySelector("main").hidden = !keys;
  document.querySelector("nav").hidden = !roles.key;
}

// The first and the last of the recent rows in which `name` was at fault, for each of its incidents.
function spansOf(name) {
  const last = story.when.length - 1;
  return story.incidents.filter((event) => event.columns.includes(name)).flatMap((event) => {
    const isOpen = event.state === "open", row = isOpen ? event.rows_seen - 1 : event.key_row ?? event.row;
    const place = isOpen ? last : story.when.lastIndexOf(clock.timed ? seconds(event.time) : row), i = event.columns.indexOf(name);
    return place < 0 ? [] : [[event.starts[i], event.ends?.[i] ?? row].map((own) => Math.min(place + own - row, last))];
  });
}

function showCharts() {
  if (!$("charts").clientWidth) return; // Hidden: there is no key to show, or another one is loading.
  const rows = story.when.length, timeOf = (step) => seconds(step[overview.time ?? "row"]);
  // Rows may have overtaken the forecast. And until a key has shown its step, its forecast has no times of its own.
  const steps = (forecast.key === story.key ? forecast.steps : []).filter((step) => timeOf(step) > (story.when.at(-1) ?? -Infinity));
  const ahead = Object.keys(steps[0] ?? {}).filter((name) => name.endsWith("_q50")).map((name) => name.slice(0, -4));
  const columns = new Map(Object.entries(story.columns).filter(([, { value }]) => value.some((v) => v !== null)));
  const wanted = $("column").value.toLowerCase();
  const names = [...new Set([...story.incidents.flatMap((event) => event.columns), ...columns.keys(), ...ahead])]
    .filter((name) => (columns.has(name) || ahead.includes(name)) && name.toLowerCase().includes(wanted));
  page = Math.max(Math.min(page, Math.ceil(names.length / CHARTS_A_PAGE) - 1), 0);
  const first = page * CHARTS_A_PAGE, series = names.slice(first, first + CHARTS_A_PAGE).map((name) => {
    const line = (part, level) => [...(columns.get(name)?.[part] ?? Array(rows).fill(null)), ...steps.map((step) => step[`${name}_q${level}`])];
    const value = columns.get(name)?.value ?? [];
    return { name, value, lower: line("lower", "05"), median: line("median", "50"), upper: line("upper", "95"), spans: spansOf(name) };
  });
  $("pages").hidden = names.length <= CHARTS_A_PAGE && !wanted;
  show($("range"), names.length ? `${first + 1} to ${first + series.length} of ${names.length}` : "No column matches");
  [$("previous").disabled, $("next").disabled] = [!page, first + series.length >= names.length];
  if (story.trouble.some((v) => v !== null)) {
    const name = overview.classes ? "Log loss" : "Incident score";
    series.push({ name, isScore: true, value: story.trouble, lower: [], median: [], upper: [], spans: [] });
  }
  const colours = "Blue: the 90% interval predicted for each. Green: the forecast. Red: at fault in an incident.";
  show($("legend"), `${count(rows, "recent row")}. ${overview.classes ? "" : colours}`);
  show($("charts"), ...charts(series, [...story.when, ...steps.map(timeOf)], rows, clock, $("charts").clientWidth, pointer));
}

function muteLine({ key, column, from, until }) {
  const what = column === null ? (key === null ? "Every row is muted" : "Muted") : `${column} is muted${key === null && story.key ? " in every key" : ""}`;
  const times = `${from === null ? "" : ` from ${clock.label(seconds(from))}`} until ${until === null ? "unmuted" : clock.label(seconds(until))}`;
  const order = JSON.stringify({ key, column }), action = key === null && column === null && story.key ? "Lift all mutes" : "Unmute";
  return html("li", { class: "line" }, text("muted", `${what}${times}: nothing is learned or reported.`), html("button", { value: order }, action));
}

function showStory() {
  document.querySelector("article").hidden = !story;
  $("unknown").hidden = Boolean(story);
  if (!story) return show($("unknown"), `There is no key “${keyInAddress()}”. It may have been dropped, or have sent no row yet.`);
  show($("key"), story.key || "The stream", text("bad", story.silent ? ` is silent${story.when.length ? ` since ${clock.label(story.when.at(-1))}` : ""}` : ""));
  const isMuted = story.mutes.some((mute) => mute.column === null && mute.from === null);
  $("mute").hidden = isMuted || !(story.key || clock.dated);
  $("span").hidden = $("mute").hidden || !clock.dated;
  $("span").lastElementChild.disabled = !story.key;
  show($("mutes"), ...story.mutes.map(muteLine));
  const fault = ({ values, expected }) => (name, i) => {
    const digits = digitsFor(values[i], Math.abs(values[i] - expected[i]));
    return `${name} ${amount(values[i], digits)}, expected ${amount(expected[i], digits)}`;
  };
  const line = (event) => html("li", identity(event), ...course(event, story.when.at(-1)), `: ${named(event.columns.map(fault(event)))}`);
  const closed = story.incidents.filter((event) => event.state !== "open"), open = story.incidents.filter((event) => event.state === "open");
  show($("incidents"), ...open.map(line), !(open.length || isMuted || story.silent) && html("li", { class: "faint" }, "No incident is open."),
    closed.length && html("li", { "data-id": "closed" }, html("ul", {}, ...closed.map(line))));
  showCharts();
}

function showHealth({ status, prometheus, alertmanager }) {
  show($("health"),
    status === "behind" && `Learning from Prometheus is ${duration(prometheus.lag_seconds)} behind. `,
    prometheus?.empty_queries && `Queries that find nothing: ${prometheus.empty_queries}. `,
    (alertmanager?.failing || alertmanager?.undelivered_alerts) && "Alerts may not be reaching Alertmanager.");
}

function showHeard(failure) {
  const waited = Date.now() - (heard ?? performance.timeOrigin), ago = `${duration(Math.round(waited / 1000))} ago`;
  show($("heard"), heard ? `Last heard from the server ${ago}` : "");
  if (failure !== undefined) show($("alarm"), failure && `${failure}. What is shown may be old.`);
}

async function askForecast() {
  const { key } = story, last = story.when.at(-1);
  if (overview.classes || (forecast.key === key && (forecast.last === last || Date.now() - forecast.at < FORECAST_MS))) return;
  const own = (forecast = { key, last, at: Date.now(), steps: forecast.key === key ? forecast.steps : [] });
  try {
    own.steps = (await ask("forecast", { key, horizon: HORIZON })).rows;
  } catch {
    Object.assign(own, { last: NaN, steps: [] });
  }
  showCharts();
}

async function load(isLatest, byUser) {
  const [all, health] = await Promise.all([ask("keys", { search: $("search").value }), ask("health")]);
  const key = keyInAddress() ?? all.keys[0]?.key;
  const missing = (error) => (error.status === 404 ? null : Promise.reject(error));
  const one = key === undefined || !all.count ? null : await ask("recent", { key }).catch(missing);
  if (!isLatest()) return;
  [overview, clock, story, heard] = [all, clockOf(all), one, Date.now()];
  if (story && keyInAddress() !== story.key) history.replaceState(null, "", address(story.key));
  showOverview();
  showHealth(health);
  // A list that moved under the pointer would give a click to the wrong key.
  if (byUser || !(pressed || Date.now() - pointed < STILL_MS)) showKeys();
  showStory();
  if (story) askForecast();
}

async function refresh(byUser) {
  const own = ++turn, isLatest = () => own === turn;
  let failure = "";
  clearTimeout(timer);
  try {
    await load(isLatest, byUser);
  } catch (error) {
    failure = error instanceof Refused ? `The server refuses: ${error.message}` : "The server does not answer";
    if (error instanceof TypeError && !/fetch|load/i.test(error.message)) console.error(error);
  }
  if (!isLatest()) return;
  showHeard(failure);
  timer = setTimeout(refresh, document.hidden ? 10 * REFRESH_MS : REFRESH_MS);
}

async function operate(name, order) {
  const failure = await ask(name, {}, order).then(() => "", (error) => `Could not ${name}: ${error.message}`);
  show($("refusal"), failure);
  refresh(true);
}

// A mute counts from the latest row of any key, since the time of a silent key stands still.
$("mute").addEventListener("click", () => {
  const span = clock.dated && Number($("span").value);
  const until = span ? new Date((seconds(overview.latest) + span) * 1000).toISOString() : null;
  operate("mute", { key: story.key || null, until });
});
$("mutes").addEventListener("click", ({ target }) => target.value && operate("unmute", JSON.parse(target.value)));

function turnTo(number) {
  page = number;
  showCharts();
}
$("column").addEventListener("input", () => turnTo(0));
$("previous").addEventListener("click", () => turnTo(page - 1));
$("next").addEventListener("click", () => turnTo(page + 1));
for (const kind of ["pointerdown", "pointermove", "mouseleave"]) {
  $("charts").addEventListener(kind, (event) => {
    pointer = kind === "mouseleave" ? null : event.clientX - $("charts").getBoundingClientRect().left;
    showCharts();
  });
}
for (const kind of ["pointerdown", "pointermove", "pointerup", "pointerleave"]) {
  document.querySelector("nav").addEventListener(kind, (event) => {
    [pointed, pressed] = [Date.now(), kind !== "pointerleave" && event.buttons > 0];
  });
}
addEventListener("hashchange", async () => {
  page = 0;
  document.querySelector("article").hidden = true; // Its buttons would act on the key that was shown before.
  show($("refusal"));
  await refresh(true);
  $("key").scrollIntoView({ block: "nearest" });
});
addEventListener("resize", showCharts);
$("search").addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
setInterval(showHeard, 1000);
refresh();
