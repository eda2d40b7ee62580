// Runs in dbt's and Colibri's pages.
document.body.classList.add(`lake-${document.currentScript.dataset.tool}`);
