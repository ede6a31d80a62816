const LETTER_PIXELS = 7.3;
// Positions are percentages with four decimals.
const ROUNDING = 0.0002;

const details = document.getElementById("details");
const search = document.getElementById("search");
const legend = details.textContent;
// In order of start, and callers before their callees.
const bars = [...document.querySelectorAll("svg svg")].map((element) => {
  const [start, width] = ["x", "width"].map((key) => parseFloat(element.getAttribute(key)));
  const title = element.querySelector("title").textContent;
  return { element, start, width, title, name: title.slice(0, title.lastIndexOf(" (")) };
});
let focus = bars[0];

// A name that does not fit loses its modules first, since its end says most.
function fit(name, letters) {
  if (name.length <= letters) return name;
  const short = name.replace(/\b(?:[a-z_0-9]+::)+(?=\w)/g, "");
  return short.length <= letters ? short : letters < 3 ? "" : short.slice(0, letters - 1) + "…";
}

function draw() {
  for (const { element, start, width, name } of bars) {
    const left = Math.max(start, focus.start);
    const visible = Math.min(start + width, focus.start + focus.width) - left;
    element.style.display = visible > ROUNDING ? "" : "none";
    if (visible <= ROUNDING) continue;
    element.setAttribute("x", `${(100 * (left - focus.start)) / focus.width}%`);
    element.setAttribute("width", `${(100 * visible) / focus.width}%`);
    const pixels = (innerWidth * visible) / focus.width;
    element.querySelector("text").textContent = fit(name, Math.floor((pixels - 4) / LETTER_PIXELS));
  }
}

function find(text) {
  let [share, end] = [0, 0];
  for (const { element, start, width, name } of bars) {
    const matches = Boolean(text) && name.toLowerCase().includes(text.toLowerCase());
    element.classList.toggle("found", matches);
    if (matches && start + ROUNDING >= end) [share, end] = [share + width, start + width];
  }
  search.textContent = text ? `${text}: ${share.toFixed(1)}%` : "Search";
}

for (const bar of bars) {
  bar.element.onclick = () => ((focus = bar), draw());
  bar.element.onmouseenter = () => (details.textContent = bar.title);
  bar.element.onmouseleave = () => (details.textContent = legend);
}
search.onclick = () => find(prompt("Mark the frames whose names contain:"));
addEventListener("resize", draw);
draw();
