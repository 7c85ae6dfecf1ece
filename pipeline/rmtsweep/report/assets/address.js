// The view as the fragment of the page's address. It names values and not positions, so it outlasts a new report.

const scaleName = (log) => (log ? "log" : "linear");

function addressOf({ variable, x, colour, logX, logY, at, ranks, hidden }) {
  const point = Object.keys(at).map((dim) => [`at.${dim}`, axes[dim].words[at[dim]]]);
  const view = { variable, x: x ?? "", colour: colour ?? "", xscale: scaleName(logX), yscale: scaleName(logY) };
  const others = [["ranks", ranks.join("-")], ...hidden.map((label) => ["hide", label])];
  return `#${new URLSearchParams([...Object.entries(view), ...point, ...others])}`;
}

/** The parts of the state that a fragment sets, and those of its settings that are `unknown` to this page. */
function viewOf(fragment) {
  const [view, unknown] = [{ at: {}, hidden: [] }, []];
  for (const [key, word] of new URLSearchParams(fragment.includes("=") ? fragment.slice(1) : "")) {
    const dim = key.slice("at.".length);
    const position = key.startsWith("at.") && axes[dim]?.dim === dim ? axes[dim].words.indexOf(word) : -1;
    if (position >= 0) view.at[dim] = position;
    else if (key === "variable" && Object.hasOwn(variables, word)) view.variable = word;
    else if (["x", "colour"].includes(key) && (!word || Object.hasOwn(axes, word))) view[key] = word || null;
    else if (key === "xscale") view.logX = word === "log";
    else if (key === "yscale") view.logY = word === "log";
    else if (key === "ranks" && /^[1-9]\d*-[1-9]\d*$/.test(word)) view.ranks = word.split("-").map(Number);
    else if (key === "hide") view.hidden.push(word);
    else unknown.push(`${key.replace(/^at\./, "")}=${word}`);
  }
  return { view, unknown };
}
