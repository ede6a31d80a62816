// What a visitor without a working token sees.

import { signIn } from "./api.js";
import { h } from "./dom.js";
import { logo } from "./frame.js";
import { Errand, reload } from "./screen.js";
import { form, problem } from "./widgets.js";

const attempt = new Errand();

async function submit(values) {
  const token = values.get("token").split("#token=").at(-1).trim();
  await signIn(token).catch(() => {
    throw new Error("That token is not accepted here.");
  });
  reload();
}

export const signInView = () =>
  h(
    "section.card.sign-in",
    h("h1", logo(), "Sign in to Squall"),
    h("p", "Open the link from ", h("code", "squall ui"), " or a local run, or paste a token."),
    form(
      (values) => attempt.run(() => submit(values)),
      h("input", { name: "token", type: "password", required: true, "aria-label": "Token" }),
      h("button.primary", "Sign in"),
    ),
    problem(attempt.error),
  );
