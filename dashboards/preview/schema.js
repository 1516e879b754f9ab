// node schema.js BOARD.json...: checks boards against Grafana's own types, and prints what is wrong.
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import ts from "typescript";

const panelTypes = (type) => `import("./node_modules/@grafana/schema/dist/types/raw/composable/${type}/panelcfg/x/types.gen")`;

// JSON holds an enum as its string, and Grafana fills in whatever is left out.
const PRELUDE = `import type * as schema from "@grafana/schema";
type Json<T> = T extends string ? \`\${T}\` : T extends object ? { [Key in keyof T]?: Json<T[Key]> } : T;`;

function* typedParts({ panels, annotations, ...board }) {
  yield ["the board", "schema.Dashboard", board];
  // These keys belong to the Prometheus data source, whose types are not in the schema.
  for (const { expr, step, useValueForTime, titleFormat, textFormat, ...rest } of annotations.list) {
    yield [rest.name, "schema.AnnotationQuery", rest];
  }
  for (const panel of panels) {
    yield [panel.title, panel.type === "row" ? "schema.RowPanel" : "schema.Panel", panel];
    if (panel.type === "row") continue;
    const types = panelTypes(panel.type);
    yield [panel.title, `${types}.Options`, panel.options];
    const { defaults, overrides } = panel.fieldConfig;
    if (defaults.custom) yield [panel.title, `${types}.FieldConfig`, defaults.custom];
    for (const { id, value } of overrides.flatMap((override) => override.properties)) {
      // It is there for Grafana before 12.2, and the present types no longer have it.
      if (id === "custom.hidden") continue;
      const type = id.startsWith("custom.") ? `${types}.FieldConfig` : "schema.FieldConfig";
      const path = id.replace("custom.", "").split(".");
      yield [panel.title, type, path.reduceRight((inner, key) => ({ [key]: inner }), value)];
    }
  }
}

const parts = process.argv.slice(2).flatMap((path) =>
  [...typedParts(JSON.parse(readFileSync(path)))].map(([where, type, value]) => ({ path, where, type, value })),
);
const lines = parts.map(({ type, value }, index) => `const part${index}: Json<${type}> = ${JSON.stringify(value)};`);
const source = join(import.meta.dirname, "boards.ts");
const options = {
  strict: true,
  skipLibCheck: true,
  types: [],
  target: ts.ScriptTarget.ES2022,
  module: ts.ModuleKind.ESNext,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
};
const host = ts.createCompilerHost(options);
host.readFile = (name) => (name === source ? [...lines, PRELUDE].join("\n") : ts.sys.readFile(name));

for (const { file, start, messageText } of ts.getPreEmitDiagnostics(ts.createProgram([source], options, host))) {
  const part = file && parts[file.getLineAndCharacterOfPosition(start).line];
  const where = part ? `${basename(part.path)}, ${part.where}` : "setup";
  console.log(`${where}: ${ts.flattenDiagnosticMessageText(messageText, " ").slice(0, 400)}`);
  process.exitCode = 1;
}
