// The archive's numbers, as report/explorer.py wrote them. A position `at` has an index along every dimension.

const archive = JSON.parse(document.getElementById("explorer-data").textContent);
const { axes, variables } = archive;

const sizeOf = (dim) => axes[dim].words.length;
const offset = (dims, at) => dims.reduce((sum, dim) => sum * sizeOf(dim) + at[dim], 0);
const isFilled = (at) => archive.filled[offset(archive.dims, at)] === 1;
/** A point that failed was tried. One that no sweep asked for was not. */
const isTried = (at) => archive.tried[offset(archive.dims, at)] === 1;

/** A variable's mean as it is stored, with its error and its interval where there are repeats; null if it has none. */
function storedAt(name, at) {
  const variable = variables[name];
  const index = offset(variable.dims, at);
  if (variable.mean[index] === null) return null;
  const [mean, error, count] = [Number(variable.mean[index]), variable.error[index], variable.count[index]];
  if (error === null) return { mean, count };
  const reach = error * archive.student[count];
  const [least, most] = variable.bounds ?? [-Infinity, Infinity];
  return { mean, count, error, lower: Math.max(mean - reach, least), upper: Math.min(mean + reach, most) };
}

/** The same as it is shown, which for an accuracy is in percent. */
function estimateOf(name, at) {
  const estimate = storedAt(name, at);
  if (estimate && variables[name].percent) {
    for (const part of ["mean", "error", "lower", "upper"]) if (part in estimate) estimate[part] *= 100;
  }
  return estimate;
}

/** Why results are missing or doubtful at some points, of the given measures or else of all. */
function notesAt(positions, measures) {
  const notes = archive.notes.filter((note) => !measures || measures.includes(note.measure));
  const texts = notes.flatMap((note) => positions.map((at) => note.texts[note.index[offset(archive.dims, at)]]));
  return [...new Set(texts)].filter(Boolean);
}

/** The spectrum and the eigenvectors of a point; null if the page had no room for them. */
function closeupAt(at) {
  const index = archive.dims.map((dim) => archive.close[dim].indexOf(at[dim]));
  return index.includes(-1) ? null : (archive.closeups[index.join(",")] ?? {});
}

function setting(name, at) {
  const word = axes[name].words[at[axes[name].dim]];
  return name === "case" ? word : `${axes[name].title}=${word}`;
}

/** A number with four digits, or with as many places as give `error` two. */
function written(value, error) {
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "−inf";
  const places = error > 1e-12 * Math.abs(value) ? 1 - Math.floor(Math.log10(error)) : NaN;
  const rounded = Number(value.toPrecision(value === error ? 2 : 4));
  const plain = value && Math.abs(value) < 1e-4 ? rounded.toExponential() : String(rounded);
  const text = places >= 0 && places <= 6 ? value.toFixed(places) : plain;
  return text.replace(/^-/, "−");
}

function withError({ mean, error }) {
  return written(mean, error) + (error > 1e-12 * Math.abs(mean) ? ` ± ${written(error, error)}` : "");
}

function interval({ lower, upper, error, mean }) {
  return error > 1e-12 * Math.abs(mean) ? `${written(lower, error)} to ${written(upper, error)}` : "";
}
