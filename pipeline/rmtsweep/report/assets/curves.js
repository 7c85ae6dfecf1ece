// A variable along one axis, in a colour for each value of another, with intervals and predictions.

const referenceStyle = (role) => (role === "predicted" ? ["dash", "x-thin"] : ["dot", "line-ew"]);

/** The curves that the state asks for. Each has its label, its colour and its points, in the order of x. */
function curvesOf({ x, colour, at, hidden }) {
  const [along, by] = [axes[x], axes[colour]];
  const groups = new Map();
  const hues = by ? [...by.words.keys()].filter((index) => by.words[index]) : [0];
  if (by?.numeric) hues.sort((a, b) => by.places[a] - by.places[b]);
  for (const hue of hues) {
    const base = by ? { ...at, [by.dim]: hue } : at;
    // Where both lie along one dimension, as n and model may along case, its entries are shared out by colour.
    const shared = by?.dim === along.dim;
    const twice = by && !shared && by.words.indexOf(by.words[hue]) !== by.words.lastIndexOf(by.words[hue]);
    const label = by ? by.words[hue] + (twice ? ` (${setting(by.dim, base)})` : "") : "";
    const points = (shared ? [hue] : [...along.words.keys()])
      .map((index) => ({ at: { ...base, [along.dim]: index }, x: along.places[index], joined: along.joined[index] }))
      .filter((point) => point.x !== null && isTried(point.at));
    groups.set(label, [...(groups.get(label) ?? []), ...points]);
  }
  const apart = !along.joined.includes(true) && by?.dim !== along.dim;
  const curves = [...groups].map(([label, points], index) => {
    // Separate points stand side by side, so that none hides another. Two at one x make no curve.
    const shift = apart ? ((index - (groups.size - 1) / 2) * 0.6) / groups.size : 0;
    const single = new Set(points.map((point) => point.x)).size === points.length;
    const placed = points.map((point) => ({ ...point, x: point.x + shift, joined: point.joined && single }));
    return {
      label,
      single,
      hidden: hidden.includes(label),
      colour: colourOf(index, groups.size, by?.numeric),
      symbol: SYMBOLS[index % SYMBOLS.length],
      points: placed.sort((a, b) => a.x - b.x),
    };
  });
  return curves.filter((curve) => curve.points.length);
}

const shownCurves = (state) => curvesOf(state).filter((curve) => !curve.hidden);

function heightOf(name, point) {
  const mean = estimateOf(name, point.at)?.mean;
  return Number.isFinite(mean) ? mean : null;
}

/** The threshold in x, if that is a gap and the whole curve has one threshold within its span. */
function thresholdOf(curve, x) {
  if (!Object.hasOwn(archive.thresholds, x) || !curve.points.every((point) => point.joined)) return null;
  const values = curve.points.map((point) => estimateOf(archive.thresholds[x], point.at)?.mean);
  const [first, ...rest] = values.filter((value) => value !== undefined);
  const within = first > curve.points[0].x && first <= curve.points.at(-1).x;
  return within && rest.every((value) => Math.abs(value - first) <= 1e-4 * first) ? first : null;
}

/** A line breaks at a missing value. Some predictions stay level up to the threshold, and bend there. */
function lineOf(name, curve, threshold, line) {
  const x = curve.points.map((point) => point.x);
  const y = curve.points.map((point) => (point.joined ? heightOf(name, point) : null));
  const after = threshold === null ? -1 : x.findIndex((place) => place >= threshold);
  if (variables[name].bent && after > 0 && x[after] > threshold && y[after - 1] !== null && y[after] !== null) {
    x.splice(after, 0, threshold);
    y.splice(after, 0, y[after - 1]);
  }
  const style = { mode: "lines", line: { color: curve.colour, ...line }, showlegend: false, hoverinfo: "skip" };
  return { x, y, meta: name, ...style };
}

function marksOf(name, curve, { x, colour }, marker) {
  const estimates = curve.points.map((point) => estimateOf(name, point.at));
  const describe = (estimate, index) => {
    if (!estimate) return "";
    const range = interval(estimate) && `95 %: ${interval(estimate)} (${estimate.count} repeats)`;
    const place = [colour, x].filter(Boolean).map((axis) => setting(axis, curve.points[index].at));
    const lines = [...place, `${variables[name].label}: ${withError(estimate)}`, range];
    return lines.filter(Boolean).map(literal).join("<br>");
  };
  return {
    x: curve.points.map((point) => point.x),
    y: curve.points.map((point) => heightOf(name, point)),
    error_y: {
      array: estimates.map((one) => (one?.error ? one.upper - one.mean : null)),
      arrayminus: estimates.map((one) => (one?.error ? one.mean - one.lower : null)),
      color: curve.colour, thickness: 1, width: 2,
    },
    customdata: curve.points.map((point) => point.at),
    hovertext: estimates.map(describe),
    meta: name, mode: "markers", hoverinfo: "text", showlegend: false,
    marker: { color: curve.colour, size: 7, ...marker },
  };
}

function tracesOf(curve, state) {
  const { variable, x } = state;
  const threshold = variables[variable].thresholded ? thresholdOf(curve, x) : null;
  const references = Object.entries(variables[variable].companions).flatMap(([name, label]) => {
    const [dash, symbol] = referenceStyle(label);
    const marker = { symbol, size: 6, line: { color: curve.colour, width: 1.2 } };
    const marks = { ...marksOf(name, curve, state, marker), error_y: { visible: false } };
    return [lineOf(name, curve, threshold, { dash, width: 1.3 }), marks];
  });
  const name = literal(curve.label || (variables[variable].predicted ? "predicted" : "measured"));
  const marks = { ...marksOf(variable, curve, state, { symbol: curve.symbol }), name, showlegend: true };
  const traces = [...references, lineOf(variable, curve, threshold, { width: 1.3 }), marks];
  const group = { legendgroup: curve.label, visible: !curve.hidden || "legendonly" };
  return { threshold: curve.hidden ? null : threshold, traces: traces.map((trace) => ({ ...trace, ...group })) };
}

/** An entry of the legend that stands for the lines of all colours. */
function keyOf(name, dash, symbol) {
  const marker = { symbol, size: 6, line: { color: INK, width: 1.2 } };
  const line = { color: INK, dash, width: 1 };
  return { x: [null], y: [null], name, mode: symbol ? "lines+markers" : "lines", line, marker };
}

/** Those of these places whose labels keep clear of each other. The `first` have precedence, and then round ones. */
function spaced(places, log, first) {
  const along = log ? Math.log : Number;
  const gap = ((along(Math.max(...places)) - along(Math.min(...places))) * 40) / byId("curves").clientWidth;
  const round = places.filter((place) => [Math.log2, Math.log10].some((power) => Number.isInteger(power(place))));
  const kept = [];
  for (const place of [...first, ...round, ...places]) {
    if (kept.every((other) => Math.abs(along(place) - along(other)) > gap)) kept.push(place);
  }
  return kept;
}

/** The ticks are at the values of x. A word among numbers and the `peak` are sure of one. */
function abscissa(x, log, peak) {
  const { label, places, words, joined } = axes[x];
  const ticks = new Map(places.map((place, index) => [place, literal(words[index])]));
  ticks.delete(null);
  const apart = places.filter((place, index) => !joined[index] && place !== null);
  const range = joined.includes(true) ? {} : { range: [-0.5, ticks.size - 0.5] };
  const first = ticks.has(peak) ? [...apart, peak] : apart;
  const shown = joined.includes(true) ? spaced([...ticks.keys()], log, first) : [...ticks.keys()];
  const isShort = ticks.size <= 24 && words.every((word) => word.length <= 6);
  const listed = { tickvals: shown, ticktext: shown.map((place) => ticks.get(place)) };
  const labels = apart.length || (isShort && (log || ticks.size <= 10)) ? listed : decadeTicks(places, log);
  return axisLayout(label, { ...scaleLayout(log), ...labels, ...range });
}

/** The settings that hold all over the plot, and what its cases stand for. */
function settingsOf({ variable, x, colour, at }, dims = variables[variable].dims) {
  const { settings } = variables[variable];
  const drawn = [x, colour].filter(Boolean).map((name) => axes[name].dim);
  const fixed = Object.entries(settings).map(([name, word]) => `${name}=${word}`);
  fixed.push(...dims.filter((dim) => !drawn.includes(dim)).map((dim) => setting(dim, at)));
  const cases = dims.flatMap((dim) => (drawn.includes(dim) ? axes[dim].cases : axes[dim].cases[at[dim]]));
  return [`At ${fixed.join(", ")}.`, ...cases].filter(Boolean).join(" ");
}

function drawCurves(state) {
  const variable = variables[state.variable];
  const curves = curvesOf(state);
  const points = curves.filter((curve) => !curve.hidden).flatMap((curve) => curve.points);
  const parts = curves.map((curve) => ({ curve, ...tracesOf(curve, state) }));
  const shapes = parts.filter((part) => part.threshold !== null).map(({ curve, threshold }) => ({
    type: "line", x0: threshold, x1: threshold, yref: "paper", y0: 0, y1: 1,
    line: { color: curve.colour, dash: "dashdot", width: 1 },
  }));
  const keys = Object.entries(variable.companions)
    .filter(([name]) => points.some((point) => heightOf(name, point) !== null))
    .map(([, label]) => keyOf(literal(label), ...referenceStyle(label)));
  if (shapes.length) keys.push(keyOf("threshold", "dashdot"));

  const names = [state.variable, ...Object.keys(variable.companions)];
  const picked = points.filter((point) => variable.dims.every((dim) => point.at[dim] === state.at[dim]));
  const ring = {
    x: picked.map((point) => point.x),
    y: picked.map((point) => names.map((name) => heightOf(name, point)).find((height) => height !== null)),
    meta: "picked point", mode: "markers", hoverinfo: "skip", showlegend: false,
    marker: { symbol: "circle-open", size: 17, color: INK, line: { width: 2 } },
  };

  const estimates = points.map((point) => estimateOf(state.variable, point.at)).filter(Boolean);
  const means = estimates.map(({ mean }) => mean);
  const heights = estimates.flatMap(({ lower, mean, upper }) => [lower, mean, upper]);
  const top = means.reduce((a, b) => Math.max(a, b), -Infinity);
  const peak = points.find((point) => heightOf(state.variable, point) === top);
  const lacking = points.filter((point) => !estimateOf(state.variable, point.at));
  const gaps = [...new Set(lacking.map((point) => setting(state.x, point.at)))];
  byId("curves-note").textContent = [
    `${state.variable}: ${variable.meaning}.`,
    variable.repeated && "Means over repeats, with 95 % confidence intervals.",
    shapes.length && "Upright lines mark the predicted threshold.",
    !means.length && "There is no result at these settings.",
    means.length && gaps.length && `A result is missing at ${gaps.slice(0, 5).join(", ")}${gaps[5] ? ", …" : "."}`,
    means.some((mean) => !Number.isFinite(mean)) && "Infinite values are not drawn.",
    state.logY && means.some((mean) => mean <= 0) && "Values that are not positive are not drawn.",
    variable.remarks,
    ...notesAt(points.map((point) => point.at), names.map((name) => variables[name].measure)),
  ].filter(Boolean).join(" ");
  draw("curves", [...parts.flatMap((part) => part.traces), ...keys, ring], {
    xaxis: abscissa(state.x, state.logX, peak?.x),
    yaxis: axisLayout(variable.label, { ...scaleLayout(state.logY), ...decadeTicks(heights, state.logY) }),
    legend: { ...LEGEND, title: { text: state.colour ? literal(axes[state.colour].label) : "", side: "top" } },
    shapes,
    // A zoom outlasts the picking of a point, and no other change.
    uirevision: JSON.stringify([state.variable, state.x, state.logX, state.logY, points.map((point) => point.at)]),
  });
}
