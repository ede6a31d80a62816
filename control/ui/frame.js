// What surrounds every page: the bar at the top, and word of a failed refresh.

import { path, savedToken, signOut } from "./api.js";
import { h } from "./dom.js";
import { reload } from "./screen.js";

const THEME = "squall.theme";
const html = document.documentElement;
html.dataset.theme = localStorage.getItem(THEME) ?? "system";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  html.dataset.theme = html.dataset.theme === other ? "system" : other;
  localStorage.setItem(THEME, html.dataset.theme);
}

export const logo = () => h("img", { src: "/icon.svg", alt: "", width: 22, height: 22 });

export function frame({ session, error, address, trail = [], body }) {
  const leave = () => (signOut(), reload());
  return h(
    "div",
    h(
      "header.bar",
      h("a.brand", { href: "#/" }, logo(), "Squall"),
      h(
        "nav.trail",
        trail.map(({ label, href }) => h("a", { href }, label)),
      ),
      session?.mayAct === false && h("span.pill", "Read only"),
      session && h("span.faint", session.mode === "local" && "Local run · ", session.version),
      h("button.quiet", { onclick: switchTheme, "aria-label": "Light or dark" }, h("i.half")),
      h("button.quiet", { onclick: leave }, "Sign out"),
    ),
    error && trouble(error, body),
    h("main", { key: address, class: error && "stale" }, body),
  );
}

function trouble({ message, status, leader }, hasFigures) {
  const follow = () => {
    const host = leader.host.includes(":") ? `[${leader.host}]` : leader.host;
    location.assign(`${location.protocol}//${host}:${leader.port}/` + path`#token=${savedToken()}`);
  };
  return h(
    "div.trouble",
    { role: "alert" },
    h("span", message),
    hasFigures && h("span.faint", "These figures are old. Trying again…"),
    status === 404 && h("a", { href: "#/" }, "See what is running"),
    leader && h("button", { onclick: follow }, `Go to ${leader.host}:${leader.port}`),
  );
}
