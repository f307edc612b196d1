import { html, svg } from "./dom.js";
import { amount, digitsFor } from "./words.js";

const HEIGHT = 150, TOP = 8, BOTTOM = 32, RIGHT = 8, LETTER = 7, TICK_ROOM = 80; // Pixels.
const GAP = 10; // A step of so many usual ones is cut out of the axis.
const DAY = 86400, TIME_STEPS = [1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, DAY];
const isKnown = (value) => value !== null && value !== undefined;

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

// Places from 0 to 1, in proportion to time, except that neither a long gap nor a wrong date may squash the rest.
function timeAxis(times) {
  const steps = times.slice(1).map((t, i) => t - times[i]), sorted = steps.filter((step) => step > 0).sort((a, b) => a - b);
  const usual = sorted[Math.floor(0.8 * (sorted.length - 1))] ?? 1;
  const cuts = [false, ...steps.map((step) => step < 0 || step > GAP * usual)];
  let length = 0;
  const places = times.map((_, i) => (length += cuts[i] ? 3 * usual : steps[i - 1] ?? 0));
  return { length, usual, cuts, places: places.map((place) => (length ? place / length : 0.5)) };
}

// At round times, and at the first row after a cut.
function timeTicks(times, { length, usual, cuts, places }, clock, width) {
  const least = (length * TICK_ROOM) / width || 1, ticks = [];
  const step = clock.dated ? TIME_STEPS.find((s) => s >= least) ?? DAY * roundStep(least / DAY) : roundStep(clock.timed ? least : Math.max(least, 1));
  const walls = times.map(clock.wall);
  times.forEach((t, i) => {
    const past = walls[i] - step * Math.floor(walls[i] / step), isRound = i ? past < t - times[i - 1] : !past;
    if (!(isRound || cuts[i] || !length)) return;
    const back = cuts[i] || !length || usual >= DAY ? 0 : past, place = places[i] - back / (length || 1);
    if (!ticks.length || (place - ticks.at(-1).place) * width > 0.9 * TICK_ROOM) ticks.push({ place, time: t - back });
  });
  if (!ticks.length) ticks.push({ place: places[0], time: times[0] });
  let lastDay;
  return ticks.map(({ place, time }) => {
    if (!clock.dated) return { place, lines: [amount(time, 12)] };
    const [day, hour] = clock.label(time).split(" "), isNew = day !== lastDay;
    lastDay = day;
    return { place, lines: step >= DAY ? [day] : [step < 60 ? hour : hour.slice(0, 5), ...(isNew ? [day] : [])] };
  });
}

function valueAxis({ value, median, lower, upper }, rows) {
  // A young model's first bands are very wide, and may take only so much of the height.
  const inner = [...value, ...median.slice(rows)].filter(isKnown), outer = [...inner, ...lower, ...upper].filter(isKnown);
  const least = Math.min(...inner), most = Math.max(...inner), room = 0.6 * (most - least) || Math.abs(most) / 10 || 1;
  let low = Math.max(Math.min(...outer), least - room), high = Math.min(Math.max(...outer), most + room);
  if (high - low <= 1e-12 * Math.abs(high)) [low, high] = [low - (Math.abs(low) / 10 || 1), high + (Math.abs(high) / 10 || 1)];
  const step = roundStep((high - low) / 5), first = Math.ceil(low / step), digits = digitsFor(Math.max(-low, high), step);
  const ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  return { low, high, digits, least, most, ticks: ticks.map((at) => ({ at, text: amount(at, digits) })) };
}

// Each series has its `value`, `median`, `lower` and `upper` at `times`, of which those after `rows` lie ahead, and
// the `spans` of rows in which it was at fault. Values are read out at `pointer`, in pixels, or else at the last row.
export function charts(all, times, rows, clock, width, pointer) {
  if (!all.length) return [];
  const axis = timeAxis(times), scales = all.map((series) => valueAxis(series, rows));
  const left = 10 + LETTER * Math.max(...scales.flatMap(({ ticks }) => ticks.map(({ text }) => text.length)));
  const inside = width - left - RIGHT, xs = axis.places.map((place) => left + inside * place), floor = HEIGHT - BOTTOM;
  const ticks = timeTicks(times, axis, clock, inside), far = (i) => Math.abs(xs[i] - pointer);
  const at = pointer === null ? Math.max(rows - 1, 0) : xs.reduce((best, _, i) => (far(i) < far(best) ? i : best), 0);
  const upright = (kind, x) => svg("path", { class: kind, d: `M${x},${TOP}V${floor}` });

  return all.map((series, n) => {
    const { low, high, digits, least, most, ticks: levels } = scales[n], { name, value, median, lower, upper, spans } = series;
    const y = (v) => TOP + (floor - TOP) * Math.min(Math.max((high - v) / (high - low), 0), 1);
    const points = (ys, places) => places.map((i) => `${xs[i].toFixed(1)},${y(ys[i]).toFixed(1)}`).join("L");
    function path(kind, ahead, top, bottom) {
      const stretches = [[]];
      times.forEach((_, i) => {
        const drawn = (i >= rows) === ahead && isKnown(top[i]) && isKnown((bottom ?? top)[i]);
        if (!drawn || axis.cuts[i]) stretches.push([]);
        if (drawn) stretches.at(-1).push(i);
      });
      const outline = (own) => `M${points(top, own)}${bottom ? `L${points(bottom, own.toReversed())}Z` : "h0"}`;
      const d = stretches.filter((own) => own.length).map(outline).join("");
      return d && svg("path", { class: kind, d });
    }
    const said = (ys) => amount(ys[at] ?? null, digits);
    const predicted = isKnown(median[at]) ? `${said(median)} (${said(lower)} to ${said(upper)})` : "";
    const reading = at >= rows ? predicted && `forecast ${predicted}`
      : `${isKnown(value[at]) ? said(value) : "no value"}${predicted && `, predicted ${predicted}`}`;
    return html(
      "figure", { "data-id": `${name} ${series.isScore}` },
      html("figcaption", {}, html("h3", {}, name), html("span", { class: "reading faint" }, reading && `${clock.label(times[at])}: ${reading}`)),
      svg(
        "svg", { width, height: HEIGHT, role: "img", "aria-label": `${name}, from ${amount(least, digits)} to ${amount(most, digits)}` },
        ...spans.filter(([, last]) => last >= 0).map(([first, last]) => {
          const x = xs[Math.max(first, 0)] - 1;
          return svg("rect", { class: "incident", x, y: TOP, width: xs[last] + 1 - x, height: floor - TOP });
        }),
        ...levels.flatMap(({ at, text }) => [
          svg("path", { class: "rule", d: `M${left},${y(at)}h${inside}` }),
          svg("text", { class: "level", x: left - 6, y: y(at) + 4 }, text),
        ]),
        ...ticks.flatMap(({ place, lines }) => [upright("rule", left + inside * place), ...lines.map((text, line) => {
          const half = (LETTER * text.length) / 2, x = Math.min(Math.max(left + inside * place, half), width - half);
          return svg("text", { class: "time", x, y: floor + 15 + 13 * line }, text);
        })]),
        ...xs.map((x, i) => axis.cuts[i] && upright("cut", (x + xs[i - 1]) / 2)),
        path("band", false, upper, lower), path("fan", true, upper, lower), path("median", true, median), path("value", false, value),
        pointer !== null && upright("pointer", xs[at]),
      ),
    );
  });
}
