// The REST API. The token travels in a header that only this origin's scripts can set.

const TOKEN = "squall.token";
const PATIENCE_SECONDS = 20;

export class Refusal extends Error {
  constructor(status, { errorMessage, error, leader }) {
    super(errorMessage ?? error ?? `The server answered ${status}.`);
    Object.assign(this, { status, leader });
  }
}

/** A template that escapes its values, for routes and links. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const savedToken = () => localStorage.getItem(TOKEN);
export const signOut = () => localStorage.removeItem(TOKEN);

/** Keeps a token unless it is refused, so that a bad link signs nobody out. */
export async function signIn(token) {
  await request("/session", { token }).catch((error) => {
    // Without an answer, as when the page is reloaded meanwhile, it must not replace a good one.
    if (error.status === 401 || savedToken()) throw error;
  });
  localStorage.setItem(TOKEN, token);
}

/** `seconds` is how long the route takes by its nature. Aborting `signal` hangs up. */
export async function request(route, { token = savedToken(), seconds = 0, signal, ...init } = {}) {
  if (!/^[!-~]+$/.test(token ?? "")) throw new Refusal(401, {});
  const timeout = AbortSignal.timeout(1000 * (seconds + PATIENCE_SECONDS));
  const reply = await fetch(`/api/v1${route}`, {
    ...init,
    headers: { Authorization: `Bearer ${token}`, ...init.headers },
    signal: AbortSignal.any([timeout, signal ?? timeout]),
  }).catch(() => {
    throw new Error(`${location.host} does not answer.`);
  });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply;
}

export const get = async (route, options) => (await request(route, options)).json();

export const post = (route, body = {}) =>
  get(route, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
