// The view as an image, as CSV, and as the Python that draws it.

/** Text that a spreadsheet would run as a formula gets an apostrophe, as in the tables. */
function csvField(value) {
  const text = String(value ?? "");
  const safe = /^[=+\-@\t\r]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

/** A row for each point of the curves, as in a table's CSV, where accuracies are fractions. */
function curveRows(state) {
  const { dims, settings, companions } = variables[state.variable];
  const keys = [...new Set([...dims, state.x, state.colour ?? state.x])];
  const names = [state.variable, ...Object.keys(companions)];
  const rows = shownCurves(state).flatMap((curve) => curve.points).map(({ at }) => [
    ...keys.map((key) => axes[key].words[at[axes[key].dim]]),
    ...Object.values(settings),
    ...names.map((name) => storedAt(name, at)).flatMap((one) => [one?.mean, one?.error, one?.count ?? 0]),
  ]);
  const columns = names.flatMap((name) => [name, `${name}_standard_error`, `${name}_count`]);
  return [[...keys.map((key) => axes[key].title), ...Object.keys(settings), ...columns], ...rows];
}

/** A row for each mark of one of the picked point's plots. A spectrum's marks stand at heights that mean nothing. */
function traceRows({ id, data, layout }) {
  const plain = (text) => text.replace(/&#(\d+);/g, (_, code) => String.fromCharCode(code));
  const height = (trace, index) => (id === "spectrum" && trace.mode === "markers" ? null : trace.y[index]);
  const rows = data.flatMap((trace) => trace.x.map((x, index) => [plain(trace.name), x, height(trace, index)]));
  return [["series", layout.xaxis.title.text, layout.yaxis.title.text], ...rows];
}

/** The plot with its settings and its notes below it, so that they go wherever it goes. */
function imageOf(plot, format, state) {
  const { variable, at } = state;
  const settings = plot.id === "curves" ? settingsOf(state) : settingsOf({ variable, at }, archive.dims);
  const note = byId(`${plot.id === "scatter" ? "entries" : plot.id}-note`).textContent;
  const lines = `${settings} ${note}`.match(/\S.{0,95}(?=\s|$)|\S+/g);
  const text = lines.map(literal).join("<br>");
  const title = { text, font: { size: 11 }, x: 0.01, y: 0, yanchor: "bottom", pad: { b: 15 * lines.length - 5 } };
  const data = plot.data.filter((trace) => trace.meta !== "picked point");
  const layout = { ...plot.layout, title, margin: { ...plot.layout.margin, b: 60 + 15 * lines.length } };
  const size = { width: 700, height: plot.clientHeight + 15 * lines.length, scale: format === "png" ? 3 : 1 };
  return Plotly.toImage({ data, layout }, { format, ...size });
}

async function save(plot, kind, state) {
  const [format, isCurves] = [kind.toLowerCase(), plot.id === "curves"];
  const rows = isCurves ? curveRows(state) : traceRows(plot);
  const csv = rows.map((row) => `${row.map(csvField).join(",")}\n`).join("");
  const href = format === "csv" ? `data:text/csv,${encodeURIComponent(csv)}` : await imageOf(plot, format, state);
  element("a", { href, download: `${isCurves ? `${state.variable}-by-${state.x}` : plot.id}.${format}` }).click();
}

/** A selection by value. `positions` has a position, or a list of them, for each dimension. */
function selection(positions) {
  const entries = Object.entries(positions).map(([dim, at]) => {
    const { python } = axes[dim];
    return `"${dim}": ${Array.isArray(at) ? `[${at.map((one) => python[one]).join(", ")}]` : python[at]}`;
  });
  return entries.length ? `ds.sel({${entries.join(", ")}})` : "ds";
}

function curvesInPython(state) {
  const curves = shownCurves(state);
  const points = curves.flatMap((curve) => curve.points);
  if (!points.length) return [];
  const positions = {};
  for (const dim of variables[state.variable].dims) {
    const drawn = [...new Set(points.map((point) => point.at[dim]))].sort((a, b) => a - b);
    if (![state.x, state.colour].some((name) => axes[name]?.dim === dim)) positions[dim] = state.at[dim];
    else if (drawn.length < sizeOf(dim)) positions[dim] = drawn;
  }
  // Python refuses a parameter that two cases share, so there the cases themselves take its place.
  const x = curves.every((curve) => curve.single) ? state.x : axes[state.x].dim;
  const by = axes[state.colour];
  const hue = curves.every((curve) => by?.words.includes(curve.label)) ? state.colour : by?.dim;
  const xscale = x === state.x && axes[x].joined.includes(true) && scaleName(state.logX);
  const options = Object.entries({ x, hue, xscale, yscale: scaleName(state.logY) }).filter(([, value]) => value);
  const given = [`"${state.variable}"`, ...options.map(([key, value]) => `${key}="${value}"`)].join(", ");
  return [`view = ${selection(positions)}`, `view.rmt.plot_curves(${given}).figure.savefig("curves.pdf")`];
}

function pythonOf(state) {
  const { spectrum, equivalent, eigenvectors } = closeupAt(state.at) ?? {};
  const ranks = state.ranks.map((rank) => Math.min(rank, eigenvectors?.entries.length));
  const trial = `point.sel(repeat=${eigenvectors?.repeat})`;
  const plots = [
    spectrum && 'point.rmt.plot_spectrum().figure.savefig("spectrum.pdf")',
    equivalent && 'point.rmt.plot_equivalent().figure.savefig("equivalent.pdf")',
    eigenvectors && `${trial}.rmt.plot_eigenvector(${ranks[0]}).figure.savefig("entries.pdf")`,
    eigenvectors && `${trial}.rmt.plot_scatter((${ranks.join(", ")})).figure.savefig("scatter.pdf")`,
  ].filter(Boolean);
  const point = `point = ${selection(Object.fromEntries(archive.dims.map((dim) => [dim, state.at[dim]])))}`;
  const lines = [...(state.x ? curvesInPython(state) : []), ...(plots.length ? [point, ...plots] : [])];
  const opening = `import rmtsweep\n\n# Run this in the folder that holds the archive.\nds = ${archive.python}`;
  return [opening, ...lines].join("\n");
}
