// Picks the page that the address names, and keeps it fresh.
//
// A page is made from the session and the address's parts. It has a `load` that only reads, and a
// `view` of what was loaded. So no address, wherever it is linked from, changes anything.

import { get, savedToken, signIn } from "./api.js";
import { clusterPage } from "./cluster-page.js";
import { componentPage } from "./component-page.js";
import { patch } from "./dom.js";
import { flamegraphPage } from "./flamegraph-page.js";
import { frame } from "./frame.js";
import { logPage } from "./log-page.js";
import { screen } from "./screen.js";
import { settingsPage } from "./settings-page.js";
import { signInView } from "./sign-in.js";
import { topologyPage } from "./topology-page.js";

const REFRESH_MS = 2000;
const TOPOLOGY_PAGES = new Map([
  [undefined, topologyPage],
  ["component", componentPage],
  ["log", logPage],
  ["flamegraph", flamegraphPage],
  ["settings", settingsPage],
]);

const root = document.getElementById("app");
/** The stay on one address: its `session`, `page`, `data` and `error`. */
let visit = { leaving: new AbortController() };

function openPage(session, signal) {
  const parts = location.hash.split("/").slice(1).map(decodeURIComponent);
  const [section, id, kind, name] = parts;
  const page = (section === "topology" && TOPOLOGY_PAGES.get(kind)) || clusterPage;
  return page({ session, signal, id, name });
}

function draw() {
  const { session, page, data, error } = visit;
  if (error?.status === 401) return patch(root, [signInView()]);
  const shown = data && page.view(data);
  document.title = [shown?.trail?.at(-1)?.label, "Squall"].filter(Boolean).join(" · ");
  patch(root, [frame({ session, error, address: location.hash, ...shown })]);
}

async function load(own) {
  clearTimeout(own.timer);
  if (own.leaving.signal.aborted) return;
  try {
    own.session ??= await get("/session");
    own.page ??= openPage(own.session, own.leaving.signal);
    if (!document.hidden || !own.data) own.data = await own.page.load();
    own.error = null;
  } catch (error) {
    own.error = error;
    if (error.status === 404) own.data = null;
    if (error.status === 401) own.session = own.page = own.data = null;
  }
  if (own !== visit) return;
  own.timer = setTimeout(reload, REFRESH_MS);
  draw();
}

// One at a time, so that an old reply never follows a new one.
function reload() {
  const own = visit;
  own.loading = Promise.allSettled([own.loading]).then(() => load(own));
}

async function navigate() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token != null) {
    history.replaceState(null, "", "#/");
    // A token that is refused leaves the user as before: signed in, or asked to be.
    await signIn(token).catch(() => {});
  }
  visit.leaving.abort();
  const session = token == null && savedToken() ? visit.session : null;
  visit = { session, leaving: new AbortController() };
  reload();
  visit.loading.then(() => scrollTo(0, 0));
}

screen.addEventListener("redraw", () => (visit.data || visit.error) && draw());
screen.addEventListener("reload", reload);
document.addEventListener("visibilitychange", reload);
addEventListener("hashchange", navigate);
navigate();
