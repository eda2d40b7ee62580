// Runs in dbt's and Colibri's pages, before Colibri starts.
const lakeTool = document.currentScript.dataset.tool;
document.body.classList.add(`lake-${lakeTool}`);

// From a table's page in dbt's docs, the link leads to that table's lineage.
function followTable() {
  const [, model] = location.hash.match(/^#!\/(?:model|source|seed|snapshot)\/([^#?]+)/) ?? [];
  const link = document.querySelector('#lake-nav [href^="lineage.html"]');
  link.setAttribute("href", model ? `lineage.html?model=${model}` : "lineage.html");
}

// Left alone, Colibri opens on an arbitrary model and none of its neighbours.
function chooseFirstView() {
  const inputs = new Map();
  for (const { target } of window.colibriData.lineage.edges) {
    if (target.startsWith("model.")) inputs.set(target, (inputs.get(target) ?? 0) + 1);
  }
  const [busiest] = [...inputs.keys()].sort((a, b) => inputs.get(b) - inputs.get(a));
  const narrow = innerWidth < 800;
  const view = { model: busiest, parents: narrow ? 0 : 1, children: narrow ? 0 : 1, hideSidebars: narrow };
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(view)) {
    if (value !== undefined && !query.has(name)) query.set(name, value);
  }
  history.replaceState(null, "", `?${query}`);
}

if (lakeTool === "dbt") {
  followTable();
  addEventListener("hashchange", followTable);
} else {
  chooseFirstView();
}
