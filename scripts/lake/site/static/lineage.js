// The lineage page. Every click is a link, so the address always says what is shown.
const tables = JSON.parse(document.getElementById("tables").textContent); // parents come first
const address = new URLSearchParams(location.search);
const MOST_RESULTS = 30;

// Children are appended as text, so a name can never become markup.
function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

const fullName = (id) => `${tables[id].schema}.${tables[id].name}`;
const findColumn = (id, name) => tables[id].columns.find((each) => each.name.toLowerCase() === name.toLowerCase());
const linkTo = (model, column) => `?${new URLSearchParams(column ? { model, column: column.name } : { model })}`;
const notice = (text) => element("p", { class: "notice warn" }, text);

// A step is a column, or a whole table. `inputs` are the steps that it is computed from.
for (const [id, table] of Object.entries(tables)) {
  Object.assign(table, { id, inputs: table.parents.map((parent) => tables[parent]) });
  for (const column of table.columns) {
    Object.assign(column, { id, isColumn: true, inputs: column.sources.map((source) => findColumn(...source)) });
  }
}

// All that a step is computed from, and all that is computed from it.
function wholePath(start, everyStep) {
  const before = new Set([start]);
  for (const step of before) step.inputs.forEach((input) => before.add(input));
  const after = new Set([start]);
  for (const step of everyStep) if (step.inputs.some((input) => after.has(input))) after.add(step);
  const steps = new Set(everyStep.filter((step) => before.has(step) || after.has(step)));
  return { steps, before, after };
}

// Says where the path may be incomplete: a column on it, or a table that reads it, has a gap.
function gapNotices({ before, after }) {
  const texts = [...before].filter((column) => column.gap).map((column) =>
    `${fullName(column.id)}.${column.name} may come from more than is shown: ${column.gap}.`);
  const fed = new Set([...after].map((column) => column.id));
  const reads = (table) => table.inputs.some((input) => fed.has(input.id) || (input.kind === "ephemeral" && reads(input)));
  for (const table of Object.values(tables)) {
    const gap = table.gap ?? table.columns.find((column) => column.gap && !after.has(column))?.gap;
    if (gap && reads(table)) texts.push(`It may also feed ${fullName(table.id)}, whose lineage is incomplete: ${gap}.`);
  }
  return texts.map(notice);
}

function card(id, steps, chosen, inputsOf) {
  const table = tables[id];
  const row = (step, ...content) => {
    const from = inputsOf(step).map((input) => tables[input.id].name + (input.isColumn ? `.${input.name}` : ""));
    step.row = element("a", { href: linkTo(id, step.isColumn && step), "aria-current": step === chosen && "true" },
      ...content, from.length && element("small", { class: "from" }, `from ${from.join(", ")}`));
    return step.row;
  };
  const kind = table.inProd || table.kind === "ephemeral" ? table.kind : "not in prod";
  const title = [element("small", {}, `${table.schema} · ${kind}`), element("strong", {}, table.name)];
  const head = steps[0].isColumn ? element("a", { href: linkTo(id) }, ...title) : row(table, ...title);
  const columns = steps.filter((step) => step.isColumn).map((column) => row(column, column.name, column.gap && " (?)"));
  return element("div", { class: "table", "data-table": table.name }, head, ...columns);
}

// Each table goes in the layer just before its first reader. A line that skips a layer gets a lane
// there, so that it passes between the cards and not behind them.
function layOut(steps, inputsOf) {
  const depth = new Map(); // by table, the layers after it
  for (const step of [...steps].reverse()) {
    if (!depth.has(step.id)) depth.set(step.id, 0);
    for (const { id } of inputsOf(step)) depth.set(id, Math.max(depth.get(id) ?? 0, depth.get(step.id) + 1));
  }
  const layers = Array.from({ length: Math.max(...depth.values()) + 1 }, () => new Map());
  const place = (layer, key, item) => layers[layer].get(key) ?? layers[layer].set(key, { ...item, from: [] }).get(key);
  const lines = [];
  for (const step of steps) {
    const box = place(depth.get(step.id), step.id, { id: step.id, steps: [] });
    box.steps.push(step);
    for (const input of inputsOf(step)) {
      let [last, lastBox] = [input, layers[depth.get(input.id)].get(input.id)];
      for (let layer = depth.get(input.id) - 1; layer > depth.get(step.id); layer--) {
        const lane = place(layer, input, {});
        if (!lane.from.length) lines.push([last, lane]), lane.from.push(lastBox);
        last = lastBox = lane;
      }
      lines.push([last, step]);
      box.from.push(lastBox);
    }
  }
  // Each box is put level with its inputs, which keeps most lines from crossing.
  const ordered = layers.reverse().map((layer) => {
    const level = (box) => (box.from.length ? box.from.reduce((sum, each) => sum + each.level, 0) / box.from.length : 1);
    const boxes = [...layer.values()].sort((a, b) => level(a) - level(b));
    boxes.forEach((box, index) => { box.level = (index + 0.5) / boxes.length; });
    return boxes;
  });
  return { layers: ordered, lines };
}

function graph(steps, chosen) {
  const inputsOf = (step) => step.inputs.filter((input) => steps.has(input));
  const { layers, lines } = layOut(steps, inputsOf);
  const show = (box) => (box.id ? card(box.id, box.steps, chosen, inputsOf) : (box.row = element("div", { class: "lane" })));
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const board = element("div", { class: "board" }, svg, ...layers.map((boxes) => element("div", { class: "layer" }, ...boxes.map(show))));
  new ResizeObserver(() => {
    const origin = board.getBoundingClientRect();
    const point = (step, side) => {
      const box = step.row.getBoundingClientRect();
      return [box[side] - origin.left, box.top + box.height / 2 - origin.top];
    };
    svg.replaceChildren(...lines.map(([from, to]) => {
      const [[x1, y1], [x2, y2]] = [point(from, "right"), point(to, "left")];
      const path = document.createElementNS(svg.namespaceURI, "path");
      path.setAttribute("d", `M${x1},${y1} C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`);
      return path;
    }));
  }).observe(board);
  return element("div", { id: "graph", class: "card scroll" }, board);
}

function tableView(table, columnName) {
  const column = columnName && findColumn(table.id, columnName);
  const everyTable = Object.values(tables);
  const path = column ? wholePath(column, everyTable.flatMap((each) => each.columns)) : wholePath(table, everyTable);
  const chips = table.columns.map((each) =>
    element("a", { href: linkTo(table.id, each), "aria-current": each === column && "true" }, each.name));
  const docs = `index.html#!/${table.id.split(".")[0]}/${encodeURIComponent(table.id)}`;
  const hasNoInput = column && table.inputs.length && !column.inputs.length && !column.gap;
  return [
    element("h2", {}, element("a", { href: linkTo(table.id) }, fullName(table.id)), column && `.${column.name}`),
    element("p", { class: "quiet" }, column && column.type && `${column.type}. `, (column || table).description, " ",
      element("a", { href: docs }, "Docs")),
    columnName && !column && notice(`No such column: ${columnName}. It may have been renamed or removed.`),
    table.kind === "ephemeral" ? notice("This model is ephemeral. Its columns are traced in the models that read it.")
      : !table.inProd && notice("This table is not in prod yet."),
    !column && table.gap && notice(`It has no column lineage: ${table.gap}.`),
    element("nav", { class: "chips", "aria-label": "Columns" }, ...chips),
    hasNoInput && element("p", {}, "It reads no column: it is a constant, say, or a count of rows."),
    ...(column ? gapNotices(path) : []),
    graph(path.steps, column || table),
  ];
}

function directory() {
  const schemas = [...new Set(Object.values(tables).map((table) => table.schema))];
  if (!schemas.length) return [element("p", { class: "quiet" }, "The project has no models yet.")];
  return schemas.flatMap((schema) => [
    element("h2", {}, schema),
    element("nav", { class: "chips", "aria-label": schema }, ...Object.values(tables)
      .filter((table) => table.schema === schema).sort((a, b) => a.name.localeCompare(b.name))
      .map((table) => element("a", { href: linkTo(table.id) }, table.name))),
  ]);
}

// A whole name first, then tables before columns, then the table that is further downstream.
function search(text) {
  const wanted = text.trim().toLowerCase().replaceAll('"', "");
  const found = Object.values(tables).reverse().flatMap((table) => [table, ...table.columns]).flatMap((step) => {
    const label = fullName(step.id) + (step.isColumn ? `.${step.name}` : "");
    const searched = (step.isColumn && !wanted.includes(".") ? step.name : label).toLowerCase();
    const rank = (`.${searched}`.endsWith(`.${wanted}`) ? 0 : 2) + (step.isColumn ? 1 : 0);
    return wanted && searched.includes(wanted) ? [{ rank, label, href: linkTo(step.id, step.isColumn && step) }] : [];
  }).sort((a, b) => a.rank - b.rank);
  const links = found.slice(0, MOST_RESULTS).map(({ label, href }) => element("a", { href }, label));
  const more = found.length > MOST_RESULTS ? `And ${found.length - MOST_RESULTS} more.` : wanted && !found.length && "Nothing has that name.";
  document.getElementById("results").replaceChildren(...links, more || "");
}

const box = document.getElementById("search");
box.addEventListener("input", () => search(box.value));
box.addEventListener("keydown", (event) => event.key === "Enter" && document.querySelector("#results a")?.click());

const model = address.get("model");
const view = Object.hasOwn(tables, model) ? tableView(tables[model], address.get("column"))
  : [model && notice(`No such model: ${model}. It may have been renamed or removed.`), ...directory()];
document.getElementById("view").append(...view.filter(Boolean));
const [scroller, current] = [document.getElementById("graph"), document.querySelector("#graph [aria-current]")];
if (scroller) scroller.scrollLeft = current.getBoundingClientRect().right + 240 - scroller.getBoundingClientRect().right;
