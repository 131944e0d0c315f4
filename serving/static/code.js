// A request as JSON, and as code to copy. The key itself never appears in code.

import { Verbatim } from "./request.js";

const VARIABLE = "SCHEMA_HEAD_API_KEY";
const quote = JSON.stringify;
const JSON_TEXT = { words: {}, key: quote, verbatim: (text) => text };
const PYTHON = {
  words: { null: "None", true: "True", false: "False" },
  key: quote,
  verbatim: (text) => `json.loads(${quote(text)})`,
};
const JAVASCRIPT = {
  words: {},
  key: (name) => (name === "__proto__" ? '["__proto__"]' : quote(name)),
  verbatim: (text) => `JSON.parse(${quote(text)})`,
};

export function write(value, syntax = JSON_TEXT, indent = "") {
  if (value instanceof Verbatim) return syntax.verbatim(value.text);
  if (value === null || typeof value !== "object") return syntax.words[quote(value)] ?? quote(value);
  const inner = `${indent}  `;
  const [open, close] = value instanceof Map ? "{}" : "[]";
  const items = [...value.entries()].map(
    ([key, item]) => inner + (value instanceof Map ? `${syntax.key(key)}: ` : "") + write(item, syntax, inner),
  );
  return `${open}\n${items.join(",\n")}\n${indent}${close}`;
}

// JavaScript's own JSON writes 5.0 as 5, rounds long numbers, and sorts keys that are numbers.
function survivesJavaScript(text) {
  const compact = text.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g, (_, string) =>
    string ? quote(JSON.parse(string)) : "",
  );
  return compact === quote(JSON.parse(text));
}

// Why an SDK cannot send this request as it is, if it cannot. The code then does without the SDK.
function pythonObstacle(request) {
  const questions = [...request.get("questions").values()];
  if (request.get("state").text === "null") return "The SDK refuses a state of null.";
  return questions.some((question) => question.size === 1) && "The SDK refuses a noul that has no text.";
}

function javascriptObstacle(request) {
  const questions = [...request.get("questions").values()];
  if (questions.some((question) => question.get("criteria")?.length === 1))
    return "The SDK refuses a score of one level.";
  return (
    !survivesJavaScript(write(request)) &&
    "The SDK would rewrite this request's numbers, or reorder names that are numbers."
  );
}

export const lines = (...all) => `${all.filter((line) => typeof line === "string").join("\n")}\n`;
export const keyNote = (mark, keyed) => keyed && `${mark} First put the key in the environment variable ${VARIABLE}.`;

export const LANGUAGES = {
  curl: (request, root, keyed) =>
    lines(
      keyNote("#", keyed),
      `curl -sS '${root.replaceAll("'", "%27")}/v1/systemone' \\`,
      keyed && `  -H "Authorization: Bearer $${VARIABLE}" \\`,
      "  -H 'Content-Type: application/json' --data-binary @- <<'JSON'",
      write(request),
      "JSON",
    ),

  Python(request, root, keyed) {
    const [obstacle, key] = [pythonObstacle(request), keyed ? `os.environ["${VARIABLE}"]` : '"any"'];
    const start = [keyNote("#", keyed), "import json", keyed && "import os"];
    if (obstacle) {
      return lines(
        ...start,
        "from urllib.request import Request, urlopen",
        "",
        `# ${obstacle}`,
        `body = ${write(request, PYTHON)}`,
        `headers = {"Content-Type": "application/json", "Authorization": "Bearer " + ${key}}`,
        `with urlopen(Request(${quote(`${root}/v1/systemone`)}, json.dumps(body).encode(), headers), timeout=120) as response:`,
        "  print(json.dumps(json.load(response), indent=2))",
      );
    }
    const args = [...request].map(([name, value]) => {
      const [keyword, given] = name === "options" ? ["extra_body", new Map([[name, value]])] : [name, value];
      return `  ${keyword}=${write(given, PYTHON, "  ")},`;
    });
    return lines(
      ...start,
      "from typesafe_sdk import TypeSafeClient",
      "",
      `client = TypeSafeClient(base_url=${quote(root)}, api_key=${key}, timeout=120)`,
      "response = client.system_one(",
      ...args,
      ")",
      "print(json.dumps(response.raw_http_response.json(), indent=2))",
    );
  },

  JavaScript(request, root, keyed) {
    const [obstacle, key] = [javascriptObstacle(request), keyed ? `process.env.${VARIABLE}` : '"any"'];
    const plain = () => [
      `// ${obstacle}`,
      `const body = \`${write(request).replace(/[\\`$]/g, "\\$&")}\`;`,
      `const headers = { "Content-Type": "application/json", Authorization: "Bearer " + ${key} };`,
      `const response = await (await fetch(${quote(`${root}/v1/systemone`)}, { method: "POST", headers, body })).json();`,
    ];
    const withSdk = () => [
      'import { TypeSafeClient } from "@typesafe-ai/sdk";',
      "",
      `const client = new TypeSafeClient({ baseURL: ${quote(root)}, apiKey: ${key}, timeout: 120_000 });`,
      `const response = await client.systemOne(${write(request, JAVASCRIPT)});`,
    ];
    return lines(
      keyNote("//", keyed),
      ...(obstacle ? plain() : withSdk()),
      "console.log(JSON.stringify(response, null, 2));",
    );
  },
};
