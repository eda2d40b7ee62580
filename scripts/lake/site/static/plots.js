// Draws each chart from the JSON beside its canvas.
const COLOURS = [
  "#1f7fa3", "#f0a03c", "#a9b7bf", "#d1495b", "#3f9d6d", "#7d62b0",
  "#8c5e3c", "#e58fb8", "#21405a", "#b5b83a", "#5fc6d0", "#666666",
];
const TIME_FORMATS = { year: "yyyy", month: "MMM yyyy", day: "d MMM yyyy", second: "d MMM yyyy HH:mm:ss" };
const LETTER_WIDTH = 7;
const MOST_NAMES_SHOWN = 60;

// With more series than the palette has, hues are spread evenly, and neighbours differ in shade.
function colour(index, count) {
  if (count <= COLOURS.length) return COLOURS[index];
  return `hsl(${Math.round((200 + (360 * index) / count) % 360)}, 62%, ${[36, 54, 72][index % 3]}%)`;
}

function dataset(plot, series, index, valueScale) {
  const { values } = series;
  // A line has nothing to join a value to if both its neighbours are missing.
  const isAlone = (i) => (values[i - 1] ?? null) === null && (values[i + 1] ?? null) === null;
  return {
    label: series.name,
    data: values,
    [`${valueScale}AxisID`]: series.format,
    borderColor: colour(index, plot.series.length),
    backgroundColor: colour(index, plot.series.length),
    borderWidth: plot.type === "line" ? 2 : 0,
    pointBorderWidth: 0,
    pointRadius: values.map((_, i) => (values.length <= 40 || isAlone(i) ? 2.5 : 0)),
    maxBarThickness: 56,
  };
}

// Up to two lines. A longer label loses its middle, since names often differ only at the end.
function fitted(label, most) {
  if (label.length <= most) return label;
  const space = label.lastIndexOf(" ", most);
  const first = label.slice(0, space > most / 2 ? space : most);
  const rest = label.slice(first.length).trim();
  return [first, rest.length > most ? `…${rest.slice(1 - most)}` : rest];
}

function labelAxis(plot, sideways, letters) {
  const axis = { stacked: plot.type === "stacked", grid: { display: false } };
  const ticks = { maxRotation: 0, autoSkipPadding: 18 };
  if (plot.scale === "time") {
    const time = { minUnit: plot.timeUnit, tooltipFormat: TIME_FORMATS[plot.timeUnit] };
    return { ...axis, ticks, type: "time", time, offset: plot.type !== "line" };
  }
  if (!sideways && (plot.scale === "sequence" || plot.labels.length > MOST_NAMES_SHOWN)) return { ...axis, ticks };
  const callback = (index) => fitted(plot.labels[index], letters);
  return { ...axis, ticks: { autoSkip: false, maxRotation: sideways ? 0 : 90, callback } };
}

// Each format has an axis of its own, so that a share is not drawn on a scale of money.
function valueAxis(plot, format, index, sideways) {
  const series = plot.series.filter((each) => each.format === format);
  const values = series.flatMap((each) => each.values).filter((value) => value !== null);
  const style = format === "percent" ? { style: "percent" } : { notation: "compact" };
  const numbers = new Intl.NumberFormat("en", { ...style, maximumSignificantDigits: 4 });
  // A line of shares need not start at zero, but spans a point or more so that noise looks flat.
  const isShare = format === "percent" && plot.type === "line";
  return {
    ...(isShare ? { suggestedMin: values[0] - 0.005, suggestedMax: values[0] + 0.005 } : { beginAtZero: true }),
    type: "linear",
    axis: sideways ? "x" : "y",
    position: (sideways ? ["bottom", "top"] : ["left", "right"])[Math.min(index, 1)],
    title: { display: series.length < plot.series.length, text: series.map((each) => each.name).join(", ") },
    stacked: plot.type === "stacked",
    border: { display: false },
    grid: { color: "#edf1f3", drawOnChartArea: index === 0 },
    ticks: {
      maxTicksLimit: 6,
      maxRotation: 0,
      precision: values.every(Number.isInteger) ? 0 : undefined,
      callback: (value) => numbers.format(value),
    },
  };
}

// Writes each bar's number beside it, in room that it reserves at the right.
function barNumbers(texts) {
  const room = 8 + LETTER_WIDTH * Math.max(...texts.map((text) => text.length));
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

// In HTML, where long names wrap. Chart.js would cut them off, and shrink the chart to make room.
function legend(chart) {
  const list = Object.assign(document.createElement("div"), { className: "legend" });
  list.append(...chart.data.datasets.map((series, index) => {
    const button = Object.assign(document.createElement("button"), { textContent: series.label, ariaPressed: "true" });
    button.style.setProperty("--colour", series.backgroundColor);
    button.addEventListener("click", () => {
      chart.setDatasetVisibility(index, !chart.isDatasetVisible(index));
      button.ariaPressed = String(chart.isDatasetVisible(index));
      chart.update();
    });
    return button;
  }));
  return list;
}

function draw(canvas, plot) {
  const width = canvas.parentNode.clientWidth;
  const longest = Math.max(...plot.labels.map((label) => label.length));
  // Named bars lie sideways when their names do not fit beneath them.
  const isCrowded = plot.labels.length * (longest + 1) * LETTER_WIDTH > width - 60;
  const areNamedBars = plot.type !== "line" && plot.scale === "names" && plot.labels.length <= MOST_NAMES_SHOWN;
  const sideways = plot.type === "ranking" || (areNamedBars && isCrowded);
  const letters = sideways ? Math.floor((width * 0.4) / LETTER_WIDTH) : isCrowded ? 16 : longest;

  const barsPerLabel = plot.type === "stacked" ? 1 : plot.series.length;
  const rowHeight = Math.max(longest > letters ? 34 : 20, Math.min(barsPerLabel, 8) * 9);
  if (sideways) canvas.parentNode.style.minHeight = `${plot.labels.length * rowHeight + 60}px`;

  const [labelScale, valueScale] = sideways ? ["y", "x"] : ["x", "y"];
  const scales = { [labelScale]: labelAxis(plot, sideways, letters) };
  [...new Set(plot.series.map((each) => each.format))].forEach((format, index) => {
    scales[format] = valueAxis(plot, format, index, sideways);
  });
  const exact = (item) => `${item.dataset.label}: ${plot.series[item.datasetIndex].texts[item.dataIndex]}`;
  const chart = new Chart(canvas, {
    type: plot.type === "line" ? "line" : "bar",
    data: { labels: plot.labels, datasets: plot.series.map((each, i) => dataset(plot, each, i, valueScale)) },
    plugins: sideways && plot.series.length === 1 ? [barNumbers(plot.series[0].texts)] : [],
    options: {
      animation: false,
      maintainAspectRatio: false,
      indexAxis: labelScale,
      interaction: { mode: "index", intersect: false, axis: labelScale },
      scales,
      plugins: {
        legend: { display: false },
        tooltip: { filter: (item) => item.raw !== null, callbacks: { label: exact } },
      },
    },
  });
  if (plot.legend) canvas.parentNode.after(legend(chart));
}

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Chart.defaults.color = "#5a6b75";
for (const data of document.querySelectorAll("figure > script")) {
  draw(data.parentNode.querySelector("canvas"), JSON.parse(data.textContent));
}
