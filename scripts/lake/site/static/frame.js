// Runs in dbt's docs page.
document.body.classList.add("lake-dbt");
document.body.prepend(document.getElementById("lake-nav")); // So that the Tab key reaches it first.

// From a table's page, the Lineage link leads to that table's lineage.
function followTable(nodes) {
  const [, address] = location.hash.match(/^#!\/(?:model|source|seed|snapshot)\/([^#?]+)/) ?? [];
  const link = document.querySelector('#lake-nav [href^="lineage.html"]');
  link.setAttribute("href", address ? `lineage.html?model=${address}` : "lineage.html");
  // dbt would show a blank page for a table that is gone. The lineage page says so.
  if (address && !(decodeURIComponent(address) in nodes)) location.replace(link.href);
}

// dbt's search knows no schemas, and does not put a model first when given its very name.
function putNamedTableFirst(project) {
  const search = project.search;
  project.search = (query) => {
    const wanted = query.trim().toLowerCase().replaceAll('"', "");
    const isNamed = (node) => [node.name, node.alias, node.identifier].some((name) =>
      name && [name, `${node.schema}.${name}`, `${node.database}.${node.schema}.${name}`]
        .some((form) => form.toLowerCase() === wanted));
    const named = (project.project.searchable ?? []).filter(isNamed).map((model) => ({
      model,
      matches: [{ key: "name", value: query }],
      get overallWeight() { return Infinity; },
      set overallWeight(_) {}, // dbt may set each result's weight after the search.
    }));
    const others = search(query).filter((result) => !isNamed(result.model));
    for (const result of others) result.overallWeight = Number(result.model.name.includes(wanted));
    return [...named, ...others];
  };
}

addEventListener("load", () => angular.element(() => {
  const project = angular.element(document.documentElement).injector().get("project");
  putNamedTableFirst(project);
  project.ready(({ nodes }) => {
    followTable(nodes);
    addEventListener("hashchange", () => followTable(nodes));
  });
}));
