// A panel's data, as Grafana's Prometheus data source and field pipeline would hand it to the panel.
import * as grafana from "@grafana/data";
import { lastValueFrom } from "rxjs";

const STANDARD = ["unit", "min", "decimals", "noValue", "thresholds", "mappings", "links", "color"];
const CUSTOM = ["drawStyle", "barMaxWidth", "lineWidth", "fillOpacity", "showPoints", "pointSize", "stacking", "axisSoftMax", "hideFrom", "align", "width", "minWidth", "barAlignment", "hidden", "filterable", "cellOptions"];

function option(path, isCustom) {
  const id = isCustom ? `custom.${path}` : path;
  return { id, path, name: id, isCustom, process: (value) => value, shouldApply: (field) => field.type !== "time" };
}
const fieldConfigRegistry = new grafana.FieldConfigOptionsRegistry(() => [
  ...STANDARD.map((path) => option(path, false)),
  ...CUSTOM.map((path) => option(path, true)),
]);
grafana.standardTransformersRegistry.setInit(() =>
  [...new Set(Object.values(grafana.standardTransformers))].map((transformer) => ({
    id: transformer.id,
    name: transformer.id,
    transformation: async () => transformer,
  })),
);

async function ask(panel, target, { from, to }) {
  const step = Math.max(parseInt(panel.interval ?? "30s"), Math.ceil((to - from) / (panel.maxDataPoints ?? 60)));
  const values = {
    __range: `${to - from}s`,
    __range_s: to - from,
    __interval: `${step}s`,
    __interval_ms: step * 1000,
    __rate_interval: `${Math.max(step + 30, 120)}s`,
  };
  const query = target.expr.replace(/\$([A-Za-z_]\w*)/g, (_, name) => values[name] ?? ".*");
  // Grafana rounds both ends of a range down to the step.
  const form = new URLSearchParams({ query, time: to, start: from - (from % step), end: to - (to % step), step });
  const reply = await (await fetch(`/api/v1/${target.instant ? "query" : "query_range"}?${form}`)).json();
  if (reply.error) throw new Error(`${panel.title}: ${reply.error}`);
  return { series: reply.data.result, step };
}

function asTable(series, valueName) {
  const labels = [...new Set(series.flatMap(({ metric }) => Object.keys(metric)))].sort();
  return [
    { name: "Time", type: "time", values: series.map(({ value }) => value[0] * 1000) },
    ...labels.map((name) => ({ name, type: "string", values: series.map(({ metric }) => metric[name]) })),
    { name: valueName, type: "number", values: series.map(({ value }) => Number(value[1])) },
  ];
}

function asLine({ metric, value, values = [value] }, legend, step) {
  const config = { displayNameFromDS: legend && grafana.renderLegendFormat(legend, metric) };
  return [
    { name: "Time", type: "time", config: { interval: step * 1000 }, values: values.map(([time]) => time * 1000) },
    { name: "Value", type: "number", labels: metric, config, values: values.map(([, number]) => Number(number)) },
  ];
}

export async function framesOf(panel, range, theme) {
  const frames = [];
  for (const target of panel.targets) {
    const { series, step } = await ask(panel, target, range);
    if (!series.length) continue;
    const tables =
      target.format === "table"
        ? [asTable(series, panel.targets.length > 1 ? `Value #${target.refId}` : "Value")]
        : series.map((line) => asLine(line, target.legendFormat, step));
    frames.push(...tables.map((fields) => grafana.createDataFrame({ refId: target.refId, fields })));
  }
  if (!frames.length) return [];
  const same = (text) => text;
  const data = await lastValueFrom(grafana.transformDataFrame(panel.transformations ?? [], frames, { interpolate: same }));
  const { fieldConfig } = panel;
  return grafana.applyFieldOverrides({ data, fieldConfig, fieldConfigRegistry, theme, replaceVariables: same, timeZone: "utc" });
}
