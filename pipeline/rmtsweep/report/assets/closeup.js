// The picked point: its numbers, its spectrum under the predicted law, and its eigenvectors.

const breakable = (name) => name.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]);

function showNumbers({ variable: current, at }) {
  const label = (dims) => dims.filter((dim) => sizeOf(dim) > 1).map((dim) => setting(dim, at)).join(", ");
  byId("picked").textContent = label(archive.dims) || "The one point";
  const numbers = (tag, texts) => texts.map((text) => element(tag, { className: "number" }, text));
  const predictionOf = ({ companions }) => Object.keys(companions).find((name) => companions[name] === "predicted");
  const beside = Object.values(variables).map(predictionOf);
  const caveats = new Set();
  const rows = Object.entries(variables).flatMap(([name, variable]) => {
    const [estimate, prediction] = [estimateOf(name, at), predictionOf(variable)];
    const predicted = prediction && estimateOf(prediction, at);
    if (beside.includes(name) || !(estimate || predicted)) return [];
    for (const caveat of variable.caveats) caveats.add(caveat);
    const [measured, theory] = variable.predicted ? [null, estimate] : [estimate, predicted];
    const count = measured && variable.repeated ? measured.count : "";
    const inner = label(variable.dims.filter((dim) => !archive.dims.includes(dim)));
    return element(
      "tr", { className: [name, prediction].includes(current) ? "current" : "", title: variable.meaning },
      element("th", { scope: "row" }, ...breakable(name), variable.percent ? " (%)" : "",
        inner && element("div", { className: "note" }, inner)),
      ...numbers("td", [measured ? withError(measured) : "", count, theory ? withError(theory) : ""]),
    );
  });
  const predicts = Object.values(variables).some((variable) => variable.predicted || predictionOf(variable));
  const titles = numbers("th", ["mean ± s.e.", "repeats", predicts ? "predicted" : ""]);
  byId("numbers").replaceChildren(element("thead", {}, element("tr", {}, element("td", {}), ...titles)), ...rows);
  byId("numbers").hidden = !rows.length;

  const note = byId("numbers-note");
  const cases = archive.dims.map((dim) => axes[dim].cases[at[dim]]);
  const said = [...cases, !isFilled(at) && "This point has no result.", ...notesAt([at]), ...caveats];
  note.textContent = said.filter(Boolean).join(" ");
  if (isFilled(at) && !closeupAt(at)) {
    const overrides = archive.dims.map((dim) => archive.overrides[dim][at[dim]]);
    note.append(" The page had no room for this point's spectrum and eigenvectors. This shows them: ");
    note.append(element("code", {}, `rmtsweep report ${note.dataset.archive} ${overrides.join(" ")}`));
  }
}

function drawSpectrum(spectrum) {
  const [low, high] = spectrum.range;
  const width = (high - low) / spectrum.heights.length;
  const centres = spectrum.heights.map((_, bin) => low + (bin + 0.5) * width);
  const tallest = Math.max(...spectrum.heights) || 1;
  const lowest = Math.max(Math.min(tallest, ...spectrum.heights.filter((height) => height > 0)), tallest / 1e5);
  // What lies far beyond the bulk has a logarithmic axis of its own, so that the bulk keeps its room.
  const isFar = (value) => spectrum.compressed && value > high;
  const far = [...spectrum.isolated, ...spectrum.predicted, spectrum.abscissa.at(-1)].filter(isFar);
  const onBothAxes = (x, y, trace) => ["x", "x2"].flatMap((xaxis) => {
    const kept = [...x.keys()].filter((index) => isFar(x[index]) === (xaxis === "x2"));
    const showlegend = kept[0] === 0;
    return kept.length ? { ...trace, xaxis, showlegend, x: kept.map((i) => x[i]), y: kept.map((i) => y[i]) } : [];
  });
  const marks = (values, share, name, marker) => {
    const height = spectrum.steep ? lowest * (tallest / lowest) ** share : share * tallest;
    const trace = { name, mode: "markers", marker: { size: 9, ...marker }, hovertemplate: "%{x:.5~g}" };
    return onBothAxes(values, values.map(() => height), trace);
  };
  const bars = { type: "bar", name: "measured", x: centres, y: spectrum.heights, width, marker: { color: "#9ac2de" } };
  const law = { name: "limiting law", mode: "lines", line: { color: INK, width: 1.4 } };
  const traces = [
    ...(spectrum.repeats ? [bars] : []),
    ...onBothAxes(spectrum.abscissa, spectrum.density, law),
    ...marks(spectrum.isolated, 0.05, "isolated, mean", { symbol: "triangle-up", color: DISTINCT[0] }),
    ...marks(spectrum.predicted, 0.14, "isolated, predicted", { symbol: "triangle-down-open", color: INK }),
    ...marks(spectrum.atoms, 0.9, "atom of the law", { symbol: "diamond-open", color: INK }),
  ];
  const heights = spectrum.steep ? [lowest / 1.5, 3 * tallest].map(Math.log10) : [0, 1.25 * tallest];
  const layout = {
    xaxis: axisLayout("eigenvalue", { domain: [0, far.length ? 0.74 : 1] }),
    yaxis: axisLayout("density", { range: heights, ...(spectrum.steep ? { type: "log", dtick: 1 } : {}) }),
  };
  if (far.length) {
    const top = Math.max(...far);
    const range = [high / 1.1, top * (top / high) ** 0.25].map(Math.log10);
    const ticks = { tickvals: [top], ticktext: [String(Number(top.toPrecision(3)))] };
    layout.xaxis2 = axisLayout("", { domain: [0.78, 1], anchor: "y", type: "log", range, ...ticks });
    const area = { xref: "paper", yref: "paper", x0: 0.78, x1: 1, y0: 0, y1: 1 };
    layout.shapes = [{ type: "rect", ...area, layer: "below", fillcolor: "#f0f1f3", line: { width: 0 } }];
  }
  byId("spectrum-note").textContent = [
    spectrum.repeats && `Pooled over ${spectrum.repeats > 1 ? `${spectrum.repeats} repeats` : "one repeat"}.`,
    spectrum.unseen.length && `Point masses: ${spectrum.unseen.join("; ")}.`,
    far.length && "The grey part is logarithmic.",
  ].filter(Boolean).join(" ");
  draw("spectrum", traces, layout);
}

function drawEquivalent({ ranks, kernel, equivalent }) {
  const traces = [
    { name: "kernel", x: ranks, y: kernel, mode: "lines+markers", marker: { size: 5 } },
    { name: "equivalent", x: ranks, y: equivalent, mode: "lines", line: { color: INK, dash: "dash", width: 1.3 } },
  ];
  const xaxis = axisLayout("rank", { ...scaleLayout(true), dtick: 1 });
  const yaxis = axisLayout("eigenvalue", { ...scaleLayout(true), ...decadeTicks([...kernel, ...equivalent], true) });
  draw("equivalent", traces, { xaxis, yaxis });
}

function drawByClass(id, { classes, labels }, [xTitle, x], [yTitle, y]) {
  const traces = classes.map((name, label) => {
    const members = (values) => values.filter((_, sample) => labels[sample] === label);
    const marker = { color: colourOf(label), symbol: SYMBOLS[label % SYMBOLS.length], size: 4.5, opacity: 0.8 };
    return { name: literal(name), x: members(x), y: members(y), mode: "markers", marker, hoverinfo: "x+y" };
  });
  draw(id, traces, { xaxis: axisLayout(xTitle), yaxis: axisLayout(yTitle) });
}

function drawEigenvectors(trial, ranks) {
  const options = trial.entries.map((_, index) => [index + 1, String(index + 1)]);
  const [first, second] = ["first-rank", "second-rank"].map((id, which) => {
    const rank = Math.min(ranks[which], options.length);
    setOptions(byId(id), options, rank);
    return [`eigenvector ${rank}, alignment ${trial.alignment[rank - 1].toFixed(2)}`, trial.entries[rank - 1]];
  });
  const shown = trial.labels.length;
  const samples = trial.labels.map((_, index) => Math.round((index * (trial.samples - 1)) / Math.max(shown - 1, 1)));
  const thinned = shown < trial.samples ? `, at ${shown} of its ${trial.samples} samples` : "";
  byId("entries-note").textContent = `One trial: repeat ${trial.repeat}${thinned}.`;
  drawByClass("entries", trial, ["sample", samples], first);
  drawByClass("scatter", trial, first, second);
}

function showPoint(state) {
  showNumbers(state);
  const { spectrum, equivalent, eigenvectors } = closeupAt(state.at) ?? {};
  const panels = { spectrum, equivalent, entries: eigenvectors, scatter: eigenvectors };
  for (const [id, content] of Object.entries(panels)) byId(`${id}-panel`).hidden = !content;
  if (spectrum) drawSpectrum(spectrum);
  if (equivalent) drawEquivalent(equivalent);
  if (eigenvectors) drawEigenvectors(eigenvectors, state.ranks);
}
