// What all parts of the explorer share: elements, colours and Plotly's settings.

const INK = "#1c1f23";
const DISTINCT = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf",
];
const SYMBOLS = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "star"];
const LEGEND = { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", itemclick: false, itemdoubleclick: false };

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
  Plotly.react(id, traces, { ...shared, ...layout }, { displayModeBar: false, responsive: true });
}
