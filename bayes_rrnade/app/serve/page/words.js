export const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const formats = {};
export function amount(x, digits = 4) {
  if (x === null) return "?";
  const size = Math.abs(x), notation = x && (size >= 1e15 || size < 1e-4) ? "scientific" : size >= 1e6 ? "compact" : "standard";
  formats[notation + digits] ??= new Intl.NumberFormat("en", { maximumSignificantDigits: digits, notation });
  return formats[notation + digits].format(x || 0).replace(/^-/, "−");
}

// Enough digits to tell apart values that lie `apart` from each other.
export const digitsFor = (size, apart) =>
  apart > 0 ? Math.min(Math.max(Math.ceil(Math.log10(Math.abs(size) / apart)) + 2, 4), 15) : 4;

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]], [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${amount(seconds / size, seconds < 10 * size ? 2 : String(Math.round(seconds / size)).length)} ${unit}`;
}

export const seconds = (time) => (typeof time === "string" ? Date.parse(`${time}Z`) / 1000 : time);

// The rows' times: dates, plain numbers, or the numbers of the rows.
export function clockOf({ time, dated, zone, utc }) {
  const offsets = utc && zone && new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" });
  function wall(t) {
    const [, sign, hours, minutes] = (offsets && /GMT([+-])(\d\d):(\d\d)/.exec(offsets.format(t * 1000))) || [];
    return sign ? t + Number(`${sign}1`) * (hours * 3600 + minutes * 60) : t;
  }
  const date = (t) => new Date(wall(t) * 1000).toISOString().slice(0, -5).replace("T", " ");
  return {
    dated, wall, timed: Boolean(time),
    name: !dated ? "" : zone || utc ? `Times in ${zone ?? "UTC"}` : "Times as in the rows",
    label: (t) => (dated ? date(t) : `${time ?? "row"} ${t.toLocaleString("en")}`),
    length: (span) => (dated ? duration(span) : time ? amount(span) : count(span, "row")),
  };
}
