// The page. Whatever comes from the results is set as text, never as HTML.
import { COLORS, VIRIDIS, densityMap, draw } from "./overlay.js";

const SUMMARY = {
  analyzed_area_mm2: ["Analyzed area", " mm²"], vessel_count: ["Microvessels"],
  mvd_per_mm2: ["MVD", " /mm²"], hotspot_mvd_per_mm2: ["Hot-spot MVD", " /mm²"],
  vessel_area_fraction: ["Vessel area", "%", 100], retina_area_mm2: ["Retina", " mm²"],
  tip_count: ["Tip cells"], tips_per_mm2: ["Tip density", " /mm²"],
  avascular_fraction: ["Avascular", "%", 100], tuft_fraction: ["Tufts", "%", 100],
  quality_flags: ["Quality flags"],
};
const MEASURES = {
  area_um2: ["Area", " µm²"], diameter_um: ["Diameter", " µm"], perimeter_um: ["Perimeter", " µm"],
  length_um: ["Length", " µm"], width_um: ["Width", " µm"], circularity: ["Circularity"],
  solidity: ["Solidity"], center_distance_um: ["From the center", " µm"], confidence: ["Confidence"],
};

const $ = (id) => document.getElementById(id);
const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
const format = (value) => (typeof value === "string" ? value : value.toLocaleString(
  "en-US", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 }));

const viewer = (window.viewer = OpenSeadragon({
  id: "stage", drawer: "canvas", showNavigationControl: false, maxZoomPixelRatio: 4,
  animationTime: 0.4, zoomPerScroll: 1.4, imageLoaderLimit: 4, timeout: 120000,
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: true },
}));
const overlay = Object.assign(make("canvas"), { id: "overlay" });
$("stage").after(overlay);
let state = {}, timer, loading;

function say(text) {
  $("message").textContent = text ?? "";
  $("message").hidden = !text;
}

// Returns undefined after a failure, which it reports.
async function get(path, query = {}, signal = undefined) {
  try {
    const answer = await fetch(`${path}?${new URLSearchParams(query)}`, { signal });
    if (answer.ok) return await answer.json();
    say(await answer.text());
  } catch (error) {
    if (error.name !== "AbortError") say("The viewer has stopped. Run angioray view again.");
  }
}

function list(target, labels, row) {
  target.replaceChildren(...Object.entries(labels).flatMap(([key, [label, unit = "", times]]) => (
    row[key] == null ? [] : [make("dt", label), make("dd", format(times ? row[key] * times : row[key]) + unit)])));
}

function currentView() {
  const item = viewer.world.getItemAt(0);
  if (!item || !state.heat) return null;
  const { x, y, width, height } = item.viewportToImageRectangle(viewer.viewport.getBounds(true));
  return { left: x, top: y, width, height, step: width / $("stage").clientWidth };
}

function redraw() {
  const view = currentView();
  draw(overlay, view, state, (name) => $(name).checked);
  $("key").hidden = !$("density").checked;
  $("scale").hidden = !view;
  if (!view) return;
  const mpp = view.step * state.image.row.mpp, power = 10 ** Math.floor(Math.log10(160 * mpp));
  const um = power * ([5, 2].find((times) => times * power <= 160 * mpp) ?? 1);
  $("scale").firstChild.textContent = um < 1000 ? `${format(um)} µm` : `${format(um / 1000)} mm`;
  $("scale").lastChild.style.width = `${um / mpp}px`;
}

function moved() {
  redraw();
  clearTimeout(timer);
  timer = setTimeout(loadView, 80);
}

async function loadView() {
  const view = currentView(), asked = state;
  if (!view) return;
  loading?.abort();
  loading = new AbortController();
  const { left, top, width, height, step } = view;
  const bounds = { left, top, right: left + width, bottom: top + height, step };
  const seen = await get(`${asked.path}/view`, bounds, loading.signal);
  if (!seen || asked !== state) return;
  state.seen = seen;
  const hint = state.noun === "vessel" && seen.dots.length ? " Zoom in for outlines: the dots are thinned out, and do not show density." : "";
  $("count").textContent = `${format(seen.count)} ${state.noun}${seen.count === 1 ? "" : "s"} in view.${hint}`;
  redraw();
}

function showPicked(picked) {
  state.picked = picked;
  const row = picked?.measures ?? {};
  const name = row.tip_id ? `Tip cell ${row.tip_id}` : `${row.is_large ? "Large vessel" : "Vessel"} ${row.vessel_id}`;
  $("picked-name").textContent = picked ? name : `Click a ${state.noun} for details`;
  list($("picked"), MEASURES, row);
  redraw();
}

function jumpButton(spot, i) {
  const button = make("button", `${i + 1}: ${format(spot.mvd_per_mm2 ?? 0)} microvessels/mm²`);
  button.onclick = () => {
    const half = (0.56 * spot.size_um) / state.image.row.mpp, item = viewer.world.getItemAt(0);
    if (!item) return;
    viewer.viewport.fitBounds(item.imageToViewportRectangle(spot.x_px - half, spot.y_px - half, 2 * half, 2 * half));
  };
  return button;
}

async function show(index) {
  const asked = (state = { path: `images/${index}` });
  buttons.forEach((button, i) => button.setAttribute("aria-current", i === index));
  history.replaceState(null, "", `#${index}`);
  $("name").textContent = images[index].name;
  document.title = `${images[index].name} – angioray`;
  for (const id of ["summary", "count"]) $(id).replaceChildren();
  $("controls").hidden = true;
  viewer.close();
  redraw();
  say("Opening…");
  const image = await get(asked.path);
  if (!image || asked !== state) return;
  const { row } = image;
  say(image.problem);
  list($("summary"), SUMMARY, row);
  if (!image.tile_px) return;
  Object.assign(state, { image, heat: densityMap(image), noun: row.table === "slides" ? "vessel" : "tip cell" });
  $("controls").hidden = false;
  for (const part of document.querySelectorAll(".slides, .flatmounts")) part.hidden = part.className !== row.table;
  $("key-top").textContent = `${format(state.heat.top)} microvessels/mm²`;
  $("jumps").replaceChildren(...(image.hotspots.length ? image.hotspots.map(jumpButton) : ["None: too little tissue."]));
  showPicked(null);
  const maxLevel = Math.ceil(Math.log2(Math.max(row.width_px, row.height_px)));
  viewer.open({
    width: row.width_px, height: row.height_px, tileSize: image.tile_px, maxLevel,
    minLevel: Math.min(maxLevel, Math.log2(image.tile_px)),
    getTileUrl: (level, x, y) => `${asked.path}/tiles/${maxLevel - level}/${x}/${y}`,
  });
}

function listButton(image, index) {
  let note = image.status;
  if (image.mvd_per_mm2 != null) note = `${format(image.mvd_per_mm2)} microvessels/mm²`;
  if (image.tip_count != null) note = `${format(image.tip_count)} tip cells`;
  const button = make("button", image.name);
  button.append(make("small", [note, image.quality_flags && `flagged: ${image.quality_flags}`].filter(Boolean).join(" · ")));
  button.onclick = () => show(index);
  return button;
}

for (const event of ["open", "viewport-change", "after-resize"]) viewer.addHandler(event, moved);
viewer.addHandler("canvas-key", (event) => {
  // The layers would not follow a turn or a flip.
  if (/^[rf]$/i.test(event.originalEvent.key)) event.preventDefaultAction = true;
});
viewer.addHandler("tile-load-failed", ({ tile }) => {
  if (tile.getUrl().startsWith(`${state.path}/`)) {
    say("Part of the image could not be loaded. Check that the viewer still runs and that the file can be reached.");
  }
});
viewer.addHandler("canvas-click", async ({ quick, position }) => {
  const view = currentView(), asked = state;
  if (!quick || !view) return;
  const { left, top, step } = view;
  const picked = await get(`${asked.path}/at`, { x: left + position.x * step, y: top + position.y * step, step });
  if (asked === state) showPicked(picked);
});
for (const [id, factor] of [["zoom-in", 2], ["zoom-out", 0.5]]) {
  $(id).onclick = () => viewer.viewport.zoomBy(factor).applyConstraints();
}
$("home").onclick = () => viewer.viewport.goHome();
$("controls").onchange = redraw;
for (const [name, color] of Object.entries(COLORS)) $(name).nextSibling.style.background = color;
$("key").firstChild.style.background = `linear-gradient(to right, ${VIRIDIS.map((color) => `rgb(${color})`)})`;

const images = (await get("images")) ?? [];
const buttons = images.map(listButton);
$("images").append(...buttons);
$("search").oninput = () => buttons.forEach((button, i) => {
  button.hidden = !images[i].name.toLowerCase().includes($("search").value.trim().toLowerCase());
});
const wanted = parseInt(location.hash.slice(1), 10);
if (images.length) show(images[wanted] ? wanted : Math.max(0, images.findIndex((image) => image.status === "ok")));
