// How a page asks for its next drawing.

export const screen = new EventTarget();

/** Draws the page again from the data that it has. */
export const redraw = () => screen.dispatchEvent(new Event("redraw"));

/** Fetches the page's data now, and draws it. */
export const reload = () => screen.dispatchEvent(new Event("reload"));

/** Slow work that the user starts, with its last `result` or `error`. */
export class Errand {
  running = false;

  async run(work) {
    Object.assign(this, { running: true, error: null });
    redraw();
    try {
      this.result = await work();
    } catch (error) {
      this.error = error.message;
    }
    this.running = false;
    redraw();
  }
}
