// Calls the server, and puts each failure in plain words.

export const root = new URL("..", import.meta.url).href.slice(0, -1); // A proxy may have put the server under a prefix.

// `steps` lead to the request's field that is at fault, if any is.
export class Refusal extends Error {
  constructor(message, steps = [], code = "") {
    super(message);
    Object.assign(this, { steps, code });
  }
}

export const STRANGE = "This reply is not from Schema Head. A proxy or a login page may be in the way.";

const FROM_PROXY = {
  413: "The request is larger than a proxy in front of the server allows. Shorten the state, or raise the proxy's limit.",
  502: "A proxy could not reach the server. It may be starting or stopped.",
  503: "The server is not available. Try again shortly.",
  504: "A proxy gave up waiting. Ask less at once, or raise the proxy's timeout.",
};

function refusal(response, body, key) {
  const { status } = response;
  if (status === 429) {
    const seconds = Number(response.headers.get("Retry-After"));
    return new Refusal(`HTTP 429. The server is busy. Try again ${seconds > 1 ? `in ${seconds} seconds` : "shortly"}.`);
  }
  const { code, message, field } = body?.error ?? {};
  if (status === 413) return new Refusal(message ?? `HTTP 413. ${FROM_PROXY[413]}`, ["state"], "too_long");
  if (!code || !message) return new Refusal(`HTTP ${status}. ${FROM_PROXY[status] ?? STRANGE}`);
  if (status === 401) return new Refusal(key ? "The key is wrong." : "This server needs a key.", ["key"]);
  // A position would count from the start of the whole request.
  const plain =
    code === "invalid_json" ? message.replace(/^Invalid JSON: (.*?)(: line \d.*|\.)$/, "Mend this JSON: $1.") : message;
  return new Refusal(plain.replace(`${field}: `, ""), field ? (body.detail?.[0]?.loc.slice(1) ?? [field]) : [], code);
}

// A success must have the `fields`.
export async function call(path, key, fields, init = {}) {
  if (/[^ -~]/.test(key)) throw new Refusal("A key has only plain letters, digits and punctuation.", ["key"]);
  const headers = {
    ...(init.body && { "Content-Type": "application/json" }),
    ...(key && { Authorization: `Bearer ${key}` }),
  };
  const response = await fetch(root + path, { ...init, headers, cache: "no-store" }).catch(() => {
    throw new Refusal("The server cannot be reached. Is it still running?");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && fields.every((name) => body?.[name] instanceof Object)) return body;
  throw refusal(response, body, key);
}

// By name, each model's own questions. Only a fixed-label model has any.
export async function listModels(key) {
  const { data } = await call("/v1/models", key, ["data"]);
  const found = await Promise.all(
    data.map(({ id }) => call(`/v1/questions?${new URLSearchParams({ model: id })}`, key, ["questions"])),
  );
  return new Map(
    data.map(({ id }, index) => [id, Object.keys(found[index].questions).length ? found[index].questions : null]),
  );
}
