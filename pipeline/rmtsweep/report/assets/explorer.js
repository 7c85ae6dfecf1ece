// The controls. Every change goes through `update`, which draws all anew from the state.

const state = {};

/** The axes of the variable that have several values, and the parameters that lie along them. */
function choices() {
  const { dims } = variables[state.variable];
  return Object.keys(axes).filter((name) => dims.includes(axes[name].dim) && sizeOf(name) > 1);
}

const canBeLog = (x) => axes[x].joined.includes(true) && axes[x].places.every((place) => place === null || place > 0);

/** After a new variable or axis: keep the choices that still hold, and pick a scale for what differs from `before`. */
function arrange(before) {
  const names = choices();
  if (!names.includes(state.x)) state.x = names.findLast((name) => axes[name].dim === name) ?? null;
  if (!names.includes(state.colour) || state.colour === state.x) state.colour = null;
  if (state.colour !== before.colour) state.hidden = [];
  if (!state.x) return;
  if (state.x !== before.x) state.logX = axes[state.x].log;
  if (state.variable === before.variable) return;
  const drawn = [state.variable, ...Object.keys(variables[state.variable].companions)];
  const points = curvesOf(state).flatMap((curve) => curve.points);
  const heights = drawn.flatMap((name) => points.map((point) => heightOf(name, point)));
  const sorted = heights.filter((height) => height !== null).sort((a, b) => a - b);
  const { bounds, scale } = variables[state.variable];
  const isWide = !bounds && sorted[0] > 0 && sorted.at(-1) > (state.logX ? 3 : 20) * sorted[0];
  state.logY = scale === "log" ? sorted[0] > archive.zero : scale === "auto" && isWide;
}

/** Show the view that the address holds. For what it leaves out, that is the view which the page opens on. */
function restore() {
  const { view, unknown } = viewOf(location.hash);
  Object.assign(state, { ...archive.start, ranks: [1, 2], logX: false, logY: false, hidden: [] }, view);
  state.at = { ...Object.fromEntries(Object.values(axes).map(({ dim }) => [dim, 0])), ...archive.start.at, ...view.at };
  arrange({ colour: state.colour });
  state.logX = Boolean(state.x) && canBeLog(state.x) && (view.logX ?? state.logX);
  state.logY = view.logY ?? state.logY;
  show();
  const text = `The address names ${unknown.join(", ")}, which this page does not have, so the view differs.`;
  Object.assign(byId("address-note"), { hidden: !unknown.length, textContent: text });
}

function update() {
  show();
  byId("address-note").hidden = true;
  history.replaceState(null, "", addressOf(state));
}

function control(parent, id, text, input, onchange) {
  // Going back, a browser would fill in a control behind the back of the state.
  Object.assign(input, { id, autocomplete: "off", onchange: () => { onchange(input); update(); } });
  byId(parent).append(element("label", {}, element("span", {}, text), input));
  return input;
}

function chooser(key, text) {
  return control("controls", `choose-${key}`, text, element("select", {}), ({ value }) => {
    const before = { ...state };
    // Choosing the colour's axis for x swaps the two.
    if (key === "x" && value === state.colour) state.colour = state.x;
    state[key] = value || null;
    arrange(before);
  });
}

function toggle(key, text) {
  return control("controls", `choose-${key}`, text, element("input", { type: "checkbox" }), ({ checked }) => {
    state[key] = checked;
  });
}

const controls = {
  variable: chooser("variable", "variable"),
  x: chooser("x", "along x"),
  colour: chooser("colour", "by colour"),
  logX: toggle("logX", "log x"),
  logY: toggle("logY", "log y"),
};
const valueControls = Object.keys(axes).filter((name) => axes[name].dim === name && sizeOf(name) > 1).map((dim) => {
  const select = element("select", { title: axes[dim].meaning });
  control("values", `at-${dim}`, axes[dim].title, select, ({ value }) => {
    state.at = { ...state.at, [dim]: Number(value) };
  });
  setOptions(select, [...axes[dim].words.entries()], 0);
  return [dim, select];
});
setOptions(controls.variable, Object.keys(variables).map((name) => [name, name]), "");
["first-rank", "second-rank"].forEach((id, which) => {
  byId(id).onchange = ({ target }) => {
    state.ranks[which] = Number(target.value);
    update();
  };
});

function show() {
  controls.variable.value = state.variable;
  const options = choices().map((name) => [name, axes[name].title]);
  setOptions(controls.x, options, state.x);
  setOptions(controls.colour, [["", "nothing"], ...options.filter(([name]) => name !== state.x)], state.colour ?? "");
  Object.assign(controls.logX, { checked: state.logX, disabled: !state.x || !canBeLog(state.x) });
  controls.logY.checked = state.logY;
  for (const key of ["x", "colour", "logX", "logY"]) controls[key].parentElement.hidden = !state.x;
  for (const [dim, select] of valueControls) {
    select.value = state.at[dim];
    select.parentElement.hidden = !variables[state.variable].dims.includes(dim);
  }
  byId("overview").hidden = !state.x;
  if (state.x) drawCurves(state);
  showPoint(state);
  byId("fixed").textContent = settingsOf(state);
  byId("python").textContent = pythonOf(state);
}

/** Left and right follow a curve; up and down go to the nearest point of the next one. */
function move(along, across) {
  const curves = shownCurves(state);
  const isPicked = (point) => variables[state.variable].dims.every((dim) => point.at[dim] === state.at[dim]);
  const row = curves.findIndex((curve) => curve.points.some(isPicked));
  if (row < 0) return curves[0]?.points[0];
  const column = curves[row].points.findIndex(isPicked);
  if (along) return curves[row].points[column + along];
  const distance = (point) => Math.abs(point.x - curves[row].points[column].x);
  return curves[row + across]?.points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
}

function pick(at) {
  if (!at) return;
  state.at = at;
  update();
}

byId("curves").addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!step) return;
  event.preventDefault();
  pick(move(...step)?.at);
});

// The plots are made before any variable needs them, so that they can be listened to once.
for (const plot of PLOTS.map(byId)) {
  Plotly.newPlot(plot, [], {}, PLOTLY);
  plot.on("plotly_afterplot", () => fitLegend(plot));
  const button = (kind) => element("button", { onclick: () => save(plot, kind, state) }, kind);
  const buttons = ["PNG", "SVG", "CSV"].map(button);
  plot.after(element("p", { id: `save-${plot.id}`, className: "note save" }, "Save as ", ...buttons));
}
byId("curves").on("plotly_click", ({ points }) => {
  byId("curves").focus({ preventScroll: true });
  pick(points[0].customdata);
});
byId("curves").on("plotly_legendclick", ({ data, curveNumber }) => {
  const label = data[curveNumber].legendgroup;
  if (!label) return false;
  state.hidden = state.hidden.includes(label) ? state.hidden.filter((one) => one !== label) : [...state.hidden, label];
  update();
  return false;
});
// A link to a section scrolls there, and then gives the address back to the view.
addEventListener("hashchange", () => (/^#[^=]+$/.test(location.hash) ? update() : restore()));
restore();
