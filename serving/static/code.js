// A request as JSON, and as code to copy. The key itself never appears in code.

import { Verbatim } from "./form.js";

const quote = JSON.stringify;
const JSON_TEXT = { none: "null", key: quote, verbatim: (text) => text };
const PYTHON = { none: "None", key: quote, verbatim: (text) => `json.loads(${quote(text)})` };
const JAVASCRIPT = {
  none: "null",
  key: (name) => (name === "__proto__" ? '["__proto__"]' : quote(name)),
  verbatim: (text) => `JSON.parse(${quote(text)})`,
};

export function write(value, syntax = JSON_TEXT, indent = "") {
  if (value instanceof Verbatim) return syntax.verbatim(value.text);
  if (value === null) return syntax.none;
  if (typeof value !== "object") return quote(value);
  const inner = `${indent}  `;
  const [open, close] = value instanceof Map ? "{}" : "[]";
  const items = [...value.entries()].map(
    ([key, item]) => inner + (value instanceof Map ? `${syntax.key(key)}: ` : "") + write(item, syntax, inner),
  );
  return `${open}\n${items.join(",\n")}\n${indent}${close}`;
}

const shell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export const LANGUAGES = {
  curl(request, root, keyed) {
    const key = keyed ? '  -H "Authorization: Bearer $SCHEMA_HEAD_API_KEY" \\\n' : "";
    const headers = `${key}  -H 'Content-Type: application/json' \\\n`;
    return `curl -s ${shell(`${root}/v1/systemone`)} \\\n${headers}  -d ${shell(write(request))}\n`;
  },

  python(request, root, keyed) {
    const modules = [request.get("state") instanceof Verbatim && "json", keyed && "os"].filter(Boolean);
    const args = [...request].map(([name, value]) => {
      const [keyword, given] = name === "options" ? ["extra_body", new Map([[name, value]])] : [name, value];
      return `  ${keyword}=${write(given, PYTHON, "  ")},\n`;
    });
    return `${modules.map((name) => `import ${name}\n`).join("")}from typesafe_sdk import TypeSafeClient

client = TypeSafeClient(base_url=${quote(root)}, api_key=${keyed ? 'os.environ["SCHEMA_HEAD_API_KEY"]' : '"any"'}, timeout=120)
response = client.system_one(
${args.join("")})
print(response.model_dump_json(indent=2))
`;
  },

  javascript(request, root, keyed) {
    return `import { TypeSafeClient } from "@typesafe-ai/sdk";

const client = new TypeSafeClient({ baseURL: ${quote(root)}, apiKey: ${keyed ? "process.env.SCHEMA_HEAD_API_KEY" : '"any"'}, timeout: 120_000 });
const response = await client.systemOne(${write(request, JAVASCRIPT)});
console.log(JSON.stringify(response, null, 2));
`;
  },
};
