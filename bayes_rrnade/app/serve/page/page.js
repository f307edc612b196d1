// Keys and column names come from users, so they reach the page only as text nodes and attribute values.
const REFRESH_MS = 3000, FORECAST_MS = 30000, HORIZON = 24, MOST_CHARTS = 12;
const HEIGHT = 140, LEFT = 64, BOTTOM = 20, TOP = 6;
const $ = (id) => document.getElementById(id);
let forecast = {}, turn = 0, timer;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const amount = (x, digits = 4) =>
  x === null ? "?" : x.toLocaleString("en", {
    maximumSignificantDigits: digits,
    notation: x && (Math.abs(x) >= 1e12 || Math.abs(x) < 1e-4) ? "scientific" : Math.abs(x) >= 1e6 ? "compact" : "standard",
  });
const seconds = (time) => (typeof time === "string" ? Date.parse(`${time}Z`) / 1000 : time);
const date = (time) => new Date(time * 1000).toISOString().slice(0, 19).replace("T", " ");

async function get(path, parameters) {
  const response = await fetch(`${location.origin}${location.pathname}${path}?${new URLSearchParams(parameters)}`);
  return response.ok ? response.json() : response.status === 404 || response.status === 422 ? null : Promise.reject();
}

function showKeys(ranking, chosen) {
  const focused = document.activeElement?.getAttribute("href");
  $("keys").replaceChildren(...ranking.keys.map(({ key, open, silent, trouble }) => html("li", {}, html(
    "a", { href: `#${new URLSearchParams({ key })}`, title: key, ...(key === chosen && { "aria-current": "true" }) },
    html("span", { class: "name" }, key || "the stream"),
    html("span", { class: "bad" }, silent ? "silent" : open ? `${open} open` : ""),
    html("span", { class: "faint" }, trouble === null ? "" : trouble.toFixed(1)),
  ))));
  [...$("keys").querySelectorAll("a")].find((a) => a.getAttribute("href") === focused)?.focus({ preventScroll: true });
  const left = ranking.matching - ranking.keys.length;
  $("more").textContent = left ? `${count(left, "calmer key")} not shown` : ranking.matching ? "" : "No key matches";
}

// The stretches of `xs` in which every series has a value.
function stretches(xs, ...series) {
  const found = [[]];
  xs.forEach((x, i) => (series.every((ys) => ys[i] !== null) ? found.at(-1).push(i) : found.push([])));
  return found.filter((places) => places.length);
}

function chart(name, when, past, ahead, spans, label) {
  const width = $("charts").clientWidth, times = [...when, ...ahead.when];
  const known = (...series) => series.flat().filter((y) => y !== null && y !== undefined);
  // A young model's first bands are very wide, and may take only so much of the height.
  const inner = known(past.value, ahead.median), outer = known(inner, past.lower, past.upper, ahead.lower, ahead.upper);
  const least = Math.min(...inner), most = Math.max(...inner), room = 0.6 * (most - least) || Math.abs(most) / 10 || 1;
  let low = Math.max(Math.min(...outer), least - room), high = Math.min(Math.max(...outer), most + room);
  if (high === low) [low, high] = [low - room, high + room];
  const first = Math.min(...times), last = Math.max(...times);
  const x = (t) => LEFT + ((width - LEFT - 2) * (t - first)) / (last - first || 1);
  const y = (v) => TOP + (HEIGHT - BOTTOM - TOP) * Math.min(Math.max((high - v) / (high - low), 0), 1);
  const points = (xs, ys, places) => places.map((i) => `${x(xs[i]).toFixed(1)},${y(ys[i]).toFixed(1)}`).join("L");
  const line = (kind, xs, ys) =>
    svg("path", { class: kind, d: stretches(xs, ys).map((own) => `M${points(xs, ys, own)}h0`).join("") });
  const band = (kind, xs, { lower, upper }) => svg("path", {
    class: kind,
    d: stretches(xs, lower, upper).map((own) => `M${points(xs, upper, own)}L${points(xs, lower, own.toReversed())}Z`).join(""),
  });
  const digits = Math.min(Math.max(Math.ceil(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low))) + 2, 3), 7);
  return [html("h3", {}, name), svg(
    "svg", { width, height: HEIGHT, role: "img", "aria-label": `${name}, from ${amount(least)} to ${amount(most)}` },
    ...spans.filter(([, end]) => end >= first).map(([start, end]) => {
      const left = x(Math.max(start, first));
      return svg("rect", { class: "incident", x: left, y: TOP, width: Math.max(x(end) - left, 2), height: HEIGHT - BOTTOM - TOP });
    }),
    ...[low, (low + high) / 2, high].flatMap((v) => [
      svg("path", { class: "rule", d: `M${LEFT},${y(v)}H${width}` }),
      svg("text", { x: LEFT - 6, y: y(v) + 4, "text-anchor": "end" }, amount(v, digits)),
    ]),
    svg("text", { x: LEFT, y: HEIGHT - 4 }, label(first)),
    svg("text", { x: width, y: HEIGHT - 4, "text-anchor": "end" }, label(last)),
    ...(past.lower ? [band("band", when, past)] : []),
    band("fan", ahead.when, ahead), line("median", ahead.when, ahead.median), line("value", when, past.value),
  )];
}

function showStory(story, ranking, steps) {
  const label = ranking.dated ? date : (t) => `${ranking.time ?? "row"} ${t.toLocaleString("en")}`;
  const place = (event, time) => (ranking.time ? seconds(time) : event.key_row ?? event.row);
  const spansOf = (name) => story.incidents.filter((event) => event.columns.includes(name)).map((event) => [
    ranking.time ? seconds(event.opened ?? event.time) : event.since,
    event.state === "open" ? story.when.at(-1) ?? -Infinity : place(event, event.time),
  ]);
  const aheadOf = (name) => {
    const own = steps.filter((step) => `${name}_q50` in step), of = (level) => own.map((step) => step[`${name}_q${level}`]);
    return { when: own.map((step) => seconds(step[ranking.time ?? "row"])), lower: of("05"), median: of("50"), upper: of("95") };
  };
  const forecastOnly = Object.keys(steps[0] ?? {}).filter((name) => name.endsWith("_q50")).map((name) => name.slice(0, -4));
  const names = [...new Set([...story.incidents.flatMap((event) => event.columns), ...Object.keys(story.columns), ...forecastOnly])];
  const pastOf = (name) => (Object.hasOwn(story.columns, name) ? story.columns[name] : { value: story.when.map(() => null) });
  const drawn = names.filter((name) => forecastOnly.includes(name) || pastOf(name).value.some((v) => v !== null));
  const charts = drawn.slice(0, MOST_CHARTS).flatMap((name) => chart(name, story.when, pastOf(name), aheadOf(name), spansOf(name), label));
  if (story.trouble.some((v) => v !== null)) {
    const nothing = { when: aheadOf(drawn[0]).when, lower: steps.map(() => null), upper: [], median: steps.map(() => null) };
    charts.push(...chart(ranking.classes ? "Log loss" : "Incident score", story.when, { value: story.trouble }, nothing, [], label));
  }
  $("key").replaceChildren(story.key || "The stream", html("span", { class: "bad" }, story.silent ? " is silent" : ""));
  $("legend").textContent = [
    story.when.length ? `${count(story.when.length, "recent row")}.` : "No row since the server started.",
    ranking.classes ? "" : "Blue: the 90% interval predicted for each. Green: the forecast. Red: incidents.",
    drawn.length > MOST_CHARTS ? `${count(drawn.length - MOST_CHARTS, "column")} not shown.` : "",
  ].join(" ");
  $("charts").replaceChildren(...charts);
  $("incidents").replaceChildren(...story.incidents.map((event) => html(
    "li", {},
    html("span", { class: event.state === "open" ? "bad" : "faint" }, event.state === "open" ? "open since" : event.reason),
    ` ${label(place(event, event.time))}: `,
    event.columns.slice(0, 5).map((name, i) => `${name} ${amount(event.values[i])}, expected ${amount(event.expected[i])}`).join("; "),
  )), ...(story.incidents.length ? [] : [html("li", { class: "faint" }, "None open, and none since the server started.")]));
}

async function show(isLatest) {
  const ranking = await get("keys", { search: $("search").value });
  const key = new URLSearchParams(location.hash.slice(1)).get("key") ?? ranking.keys[0]?.key;
  const story = key === undefined ? null : await get("recent", { key });
  if (!isLatest()) return;
  $("status").className = ranking.open || ranking.silent ? "bad" : "faint";
  $("status").textContent = [count(ranking.count, "key"), count(ranking.open, "open incident"), `${ranking.silent} silent`].join(" · ");
  $("empty").hidden = ranking.count > 0;
  document.querySelector("main").hidden = !ranking.count;
  document.querySelector("article").hidden = !story;
  showKeys(ranking, key);
  if (!story) return;
  showStory(story, ranking, forecast.key === key ? forecast.steps : []);
  const last = story.when.at(-1), stale = forecast.last !== last && Date.now() - forecast.at > FORECAST_MS;
  if (ranking.classes || (forecast.key === key && !stale)) return;
  const lines = (await get("forecast", { key, horizon: HORIZON }))?.rows ?? [];
  // Until a key has shown its step, its forecast has no times of its own.
  const steps = lines.filter((line) => seconds(line[ranking.time ?? "row"]) > (last ?? -Infinity));
  forecast = { key, last, steps, at: Date.now() };
  if (isLatest()) showStory(story, ranking, steps);
}

async function refresh() {
  const own = ++turn, isLatest = () => own === turn;
  clearTimeout(timer);
  try {
    if (!document.hidden) await show(isLatest);
  } catch (error) {
    if (error && !(error instanceof TypeError && /fetch|load/i.test(error.message))) console.error(error);
    $("status").className = "bad";
    $("status").textContent = "The server does not answer. What is shown may be old.";
  }
  if (isLatest()) timer = setTimeout(refresh, REFRESH_MS);
}

$("search").addEventListener("input", refresh);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
