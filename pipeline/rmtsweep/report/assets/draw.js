// What all parts of the explorer share: elements, colours and Plotly's settings.

const INK = "#1c1f23";
const DISTINCT = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf",
];
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "star"];
const LEGEND = { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", itemdoubleclick: false };
const PLOTS = ["curves", "spectrum", "equivalent", "entries", "scatter"];
const PLOTLY = { displayModeBar: false, responsive: true };

const byId = (id) => document.getElementById(id);

/** Children that are strings become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function setOptions(select, entries, chosen) {
  select.replaceChildren(...entries.map(([value, text]) => new Option(text, value)));
  select.value = chosen;
}

/** Plotly reads some HTML and TeX in its labels, and fills in what follows a percent sign. */
const literal = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Many ordered values run from violet to green. */
function colourOf(index, count, ordered) {
  if (!ordered || count <= 3) return DISTINCT[index % DISTINCT.length];
  const share = index / (count - 1);
  return `hsl(${Math.round(280 - 200 * share)}, 65%, ${Math.round(30 + 14 * share)}%)`;
}

function axisLayout(title, more) {
  const text = { text: literal(title), standoff: 6 };
  return { title: text, automargin: true, zeroline: false, showline: true, exponentformat: "e", ...more };
}

const scaleLayout = (log) => (log ? { type: "log", minorloglabels: "complete", tickformat: "~g" } : { type: "linear" });

/** On a logarithmic axis over these values, Plotly's own ticks would run into each other. */
function decadeTicks(values, log) {
  const positive = values.filter((value) => value > 0 && Number.isFinite(value)).sort((a, b) => a - b);
  const decades = Math.log10(positive.at(-1) / positive[0]);
  if (!log || !(decades > 0.9)) return {};
  return { dtick: decades > 2.5 ? Math.ceil(decades / 7) : "D2" };
}

/** A plot grows by the height of its legend, which would otherwise take its room. */
function fitLegend(plot) {
  const height = `${Math.ceil(plot.querySelector(".legend .scrollbox")?.getBBox().height ?? 0)}px`;
  if (!plot.offsetWidth || plot.style.getPropertyValue("--legend") === height) return;
  plot.style.setProperty("--legend", height);
  Plotly.relayout(plot, { autosize: true });
}

function draw(id, traces, layout) {
  const shared = {
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: true,
    legend: LEGEND,
    hovermode: "closest",
    // A finger scrolls the page, and a mouse zooms.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  Plotly.react(id, traces, { ...shared, ...layout }, PLOTLY);
}
