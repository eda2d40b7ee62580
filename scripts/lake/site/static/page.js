// Draws each chart from the JSON beside its canvas.
const COLOURS = [
  "#1f7fa3", "#f0a03c", "#a9b7bf", "#d1495b", "#3f9d6d", "#7d62b0",
  "#8c5e3c", "#e58fb8", "#21405a", "#b5b83a", "#5fc6d0", "#666666",
];
const TIME_FORMATS = { month: "MMM yyyy", day: "d MMM yyyy", second: "d MMM yyyy HH:mm:ss" };
const DAY = 24 * 60 * 60 * 1000;

function dataset(plot, series, index) {
  const colour = COLOURS[index % COLOURS.length];
  return {
    label: series.name,
    data: series.values,
    borderColor: colour,
    backgroundColor: colour,
    borderWidth: plot.type === "line" ? 2 : 0,
    pointRadius: plot.labels.length > 40 ? 0 : 2.5,
    maxBarThickness: 56,
  };
}

function labelAxis(plot) {
  const axis = { stacked: plot.type === "stacked", grid: { display: false } };
  if (plot.type === "ranking") return { ...axis, ticks: { autoSkip: false, callback: shortened } };
  const ticks = { maxRotation: 0, autoSkipPadding: 18 };
  if (!plot.timeUnit) return { ...axis, ticks: plot.labels.length > 12 ? ticks : {} };
  const time = { minUnit: plot.timeUnit, tooltipFormat: TIME_FORMATS[plot.timeUnit] };
  return { ...axis, ticks, type: "time", time, offset: plot.type !== "line" };
}

function valueAxis(plot) {
  const style = plot.format === "percent" ? { style: "percent" } : { notation: "compact" };
  const numbers = new Intl.NumberFormat("en", { ...style, maximumSignificantDigits: 4 });
  const whole = plot.series.every((series) => series.values.every((value) => value % 1 === 0));
  // A line of shares need not start at zero, but spans a point or more so that noise looks flat.
  const middle = plot.series[0].values.find((value) => value !== null);
  const isShare = plot.format === "percent" && plot.type === "line";
  return {
    ...(isShare ? { suggestedMin: middle - 0.005, suggestedMax: middle + 0.005 } : { beginAtZero: true }),
    stacked: plot.type === "stacked",
    border: { display: false },
    grid: { color: "#edf1f3" },
    ticks: {
      maxTicksLimit: 6,
      precision: whole ? 0 : undefined,
      callback: (value) => numbers.format(value),
    },
  };
}

// Writes each bar's number beside it, in room that it reserves at the right.
function barNumbers(texts) {
  const room = 8 + 7 * Math.max(...texts.map((text) => text.length));
  return {
    beforeInit: (chart) => { chart.options.layout.padding = { right: room }; },
    afterDatasetsDraw(chart) {
      const font = `12px ${Chart.defaults.font.family}`;
      Object.assign(chart.ctx, { font, fillStyle: Chart.defaults.color, textAlign: "left", textBaseline: "middle" });
      chart.getDatasetMeta(0).data.forEach((bar, i) => {
        chart.ctx.fillText(texts[i], Math.max(bar.x, bar.base) + 6, bar.y);
      });
    },
  };
}

// Chart.js would cut the start off a label that is too long. The tooltip has all of it.
function shortened(index) {
  const [label, most] = [this.getLabelForValue(index), Math.floor(this.maxWidth / 8)];
  return label.length > most ? `${label.slice(0, most - 1)}…` : label;
}

function draw(canvas, plot) {
  const sideways = plot.type === "ranking";
  const [labels, values] = [labelAxis(plot), valueAxis(plot)];
  const exact = (item) => `${item.dataset.label}: ${plot.series[item.datasetIndex].texts[item.dataIndex]}`;
  if (sideways) canvas.parentNode.style.minHeight = `${plot.labels.length * 20 + 60}px`;
  new Chart(canvas, {
    type: plot.type === "line" ? "line" : "bar",
    data: { labels: plot.labels, datasets: plot.series.map((each, i) => dataset(plot, each, i)) },
    plugins: sideways && plot.series.length === 1 ? [barNumbers(plot.series[0].texts)] : [],
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: sideways ? "y" : "x",
      interaction: { mode: "index", intersect: false, axis: sideways ? "y" : "x" },
      scales: sideways ? { x: values, y: labels } : { x: labels, y: values },
      plugins: {
        legend: { display: plot.legend, position: "bottom", labels: { boxWidth: 10, boxHeight: 10 } },
        tooltip: { filter: (item) => item.raw !== null, callbacks: { label: exact } },
      },
    },
  });
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.color = "#5a6b75";
for (const data of document.querySelectorAll("figure > script")) {
  draw(data.parentNode.querySelector("canvas"), JSON.parse(data.textContent));
}

// A static page would say "fresh" for ever, so it owns up to its own age.
const days = Math.floor((Date.now() - Date.parse(document.getElementById("built").dateTime)) / DAY);
if (days >= 2) {
  const notice = document.getElementById("old");
  notice.textContent = `This page was built ${days} days ago, and knows of nothing since.`;
  notice.hidden = false;
}
