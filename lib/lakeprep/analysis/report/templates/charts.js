// Each builder converts a part of the report data into Plotly's [traces, layout].
const BEFORE_COLOR = "#3b6fd4", AFTER_COLOR = "#0e8f7e", MISSING_COLOR = "#d98a12", NEUTRAL_COLOR = "#b9c1cd";
const COLORS = [BEFORE_COLOR, AFTER_COLOR, MISSING_COLOR, "#8a5cd0", "#cf3a3a", "#5b6878"];

// Plotly interprets some HTML tags in any text, so every name and value must be escaped.
const escapeHtml = (value) => String(value).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const formatLabel = (value, maxLength = 20) => {
  const characters = [...String(value)];
  return escapeHtml(characters.length > maxLength ? characters.slice(0, maxLength - 1).join("") + "…" : value);
};
const formatNumber = (value) => value.toLocaleString("en", { maximumSignificantDigits: 10 });
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const getIndices = (list) => list.map((_, index) => index);
const getMidpoints = (edges) => edges.slice(1).map((edge, index) => edge / 2 + edges[index] / 2);
// Ticks are indices: truncated names can collide, and Plotly would parse some names as numbers or dates.
const buildCategoryAxis = (names, maxLength) => ({
  tickvals: getIndices(names), ticktext: names.map((name) => formatLabel(name, maxLength)), showgrid: false,
});
const buildTooltips = (texts) => ({ hovertext: texts, hoverinfo: "text" });
const TOP_LEGEND = { showlegend: true, legend: { orientation: "h", y: 1, yanchor: "bottom" } };

const CHART_BUILDERS = {
  histogram({ histogram: { edges, counts, is_whole }, q1, median, q3, whiskers }, { path }) {
    const color = path.endsWith("after") ? AFTER_COLOR : BEFORE_COLOR, width = edges[1] - edges[0];
    const shift = is_whole ? 0.5 : 0;  // centers each bar on its integers
    const formatRange = (low) =>
      is_whole && width === 1 ? formatNumber(low) : `${formatNumber(low)} to under ${formatNumber(low + width)}`;
    const bars = {
      type: "bar", x: getMidpoints(edges).map((x) => x - shift), y: counts, width: width * 0.92, marker: { color },
      ...buildTooltips(counts.map((count, index) => `${formatRange(edges[index])}: ${formatNumber(count)}`)),
    };
    const box = {
      type: "box", orientation: "h", yaxis: "y2", y: [0], q1: [q1], median: [median], q3: [q3],
      lowerfence: [whiskers[0]], upperfence: [whiskers[1]], line: { color, width: 1.5 }, hoverinfo: "skip",
    };
    const hasUnitTicks = is_whole && counts.length < 8 && width === 1;
    return [[bars, box], {
      xaxis: { range: [edges[0] - shift, edges.at(-1) - shift], showgrid: false, ...(hasUnitTicks && { dtick: 1 }) },
      yaxis: { domain: [0, 0.8] }, yaxis2: { domain: [0.82, 1], visible: false, fixedrange: true },
    }];
  },

  levels({ top, other_rows }) {
    const total = top.reduce((sum, level) => sum + level.rows, other_rows);
    const bars = {
      type: "bar", orientation: "h", y: getIndices(top), x: top.map((level) => level.rows),
      marker: { color: BEFORE_COLOR },
      ...buildTooltips(top.map(({ value, rows }) =>
        `${formatLabel(value, 80)}: ${formatNumber(rows)} (${formatPercent(rows / total)})`)),
    };
    return [[bars], {
      xaxis: { title: { text: other_rows ? `rows; ${formatPercent(other_rows / total)} have rarer values` : "rows" } },
      yaxis: { ...buildCategoryAxis(top.map((level) => level.value)), autorange: "reversed" },
    }];
  },

  pie({ top }) {
    const pie = {
      type: "pie", hole: 0.5, sort: false, direction: "clockwise", values: top.map((level) => level.rows),
      labels: top.map((level, index) => formatLabel(level.value) + "\u200b".repeat(index)),  // equal labels would merge
      marker: { colors: COLORS }, textposition: "inside", textinfo: "percent", hoverinfo: "label+value+percent",
    };
    return [[pie], { showlegend: true, legend: { y: 0.5 }, uniformtext: { mode: "hide", minsize: 10 } }];
  },

  timeline({ starts, counts, period }) {
    const bars = {
      type: "bar", x: starts, y: counts, marker: { color: BEFORE_COLOR },
      ...buildTooltips(counts.map((count, index) => `from ${starts[index].replace("T", " ")}: ${formatNumber(count)}`)),
    };
    return [[bars], { xaxis: { type: "date", showgrid: false }, yaxis: { title: { text: `rows per ${period}` } } }];
  },

  matrix({ columns, values }, { width }) {
    const maxLength = width < 500 ? 11 : 20, hasCellLabels = (width - 120) / columns.length > 32;
    const cells = {
      type: "heatmap", z: values, zmin: -1, zmax: 1, xgap: 1, ygap: 1, showscale: !hasCellLabels,
      colorscale: [[0, "#c9503a"], [0.5, "#f6f7f9"], [1, "#2f5fc0"]], colorbar: { thickness: 8, outlinewidth: 0 },
      texttemplate: hasCellLabels ? "%{z:.2f}" : "", textfont: { size: 10 },
      ...buildTooltips(values.map((row, i) => row.map((value, j) =>
        `${formatLabel(columns[i], 60)}<br>${formatLabel(columns[j], 60)}<br>` +
        (value?.toFixed(3) ?? "no shared rows")))),
    };
    const tickfont = { size: width / columns.length < 18 ? 8 : 11 };
    return [[cells], {
      xaxis: { ...buildCategoryAxis(columns, maxLength), tickangle: tickfont.size < 11 ? -90 : -45, tickfont },
      yaxis: { ...buildCategoryAxis(columns, maxLength), autorange: "reversed", tickfont },
    }];
  },

  scatter({ x, y, points }) {
    const trace = {
      type: "scatter", mode: "markers", x: points[0], y: points[1], hoverinfo: "x+y",
      marker: { color: BEFORE_COLOR, size: 4, opacity: 0.45 },
    };
    const xaxis = { title: { text: formatLabel(x, 36) } }, yaxis = { title: { text: formatLabel(y, 28) } };
    return [[trace], { xaxis, yaxis }];
  },

  missingPerRow(rowCounts) {
    const bars = {
      type: "bar", y: rowCounts,
      marker: { color: getIndices(rowCounts).map((missingCount) => missingCount ? MISSING_COLOR : NEUTRAL_COLOR) },
      ...buildTooltips(rowCounts.map((count, missingCount) => `${missingCount} missing: ${formatNumber(count)} rows`)),
    };
    const xaxis = { title: { text: "missing values in the row" }, ...(rowCounts.length < 12 && { dtick: 1 }) };
    return [[bars], { xaxis, yaxis: { title: { text: "rows" } } }];
  },

  pattern({ columns, rows }) {
    const cells = {
      type: "heatmap", z: columns.map((_, index) => rows.map((row) => Number(row[index]))), ygap: 2,
      zmin: 0, zmax: 1, colorscale: [[0, "#eff1f5"], [1, MISSING_COLOR]], showscale: false, hoverinfo: "skip",
    };
    return [[cells], {
      xaxis: { showticklabels: false, showgrid: false, title: { text: `${rows.length} rows; orange is missing` } },
      yaxis: { ...buildCategoryAxis(columns, 16), autorange: "reversed" },
    }];
  },

  imputation({ edges, histogram, strategies }) {
    const x = getMidpoints(edges);
    const actual = { type: "bar", name: "true", x, y: histogram, marker: { color: "#d5dae2" } };
    const lines = strategies.map((result, index) => ({
      type: "scatter", mode: "lines", name: result.strategy, x, y: result.histogram,
      line: { color: COLORS[index], width: 1.5 },
    }));
    return [[actual, ...lines], TOP_LEGEND];
  },

  drift({ bins }) {
    const buildBars = (name, color) => ({
      type: "bar", orientation: "h", name, x: bins.map((bin) => bin[name]), marker: { color },
      ...buildTooltips(bins.map((bin) => `${formatLabel(bin.label, 80)}: ${formatPercent(bin[name])}`)),
    });
    const yaxis = { ...buildCategoryAxis(bins.map((bin) => bin.label), 28), autorange: "reversed" };
    const traces = [buildBars("before", NEUTRAL_COLOR), buildBars("now", BEFORE_COLOR)];
    return [traces, { ...TOP_LEGEND, yaxis, xaxis: { tickformat: ".0%" } }];
  },
};
