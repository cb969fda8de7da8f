// Draws the layers. Positions are full-resolution pixels; a view is {left, top, step}, where one
// screen pixel covers `step` of them.

export const COLORS = {
  vessels: "#00ffa8", large: "#56b4e9", regions: "#f0e442", hotspots: "#ff6e00", tips: "#ff6e00",
};
export const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

// Returns a canvas with a pixel for each square, and the density at the top of its scale.
export function densityMap({ density, square_um, row }) {
  const side = square_um / row.mpp, whole = (square_um / 1000) ** 2;
  const areas = density.analyzed_area_mm2 ?? [];
  const values = areas.map((area, i) => (area ? density.vessel_count[i] / area : 0));
  // A sliver of tissue with one vessel must not set the scale.
  const solid = values.filter((_, i) => areas[i] > whole / 4).sort((a, b) => a - b);
  const top = Math.max(10, Math.ceil((solid[Math.floor(solid.length * 0.99)] ?? 0) / 10) * 10);
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(row.width_px / side);
  canvas.height = Math.ceil(row.height_px / side);
  const pen = canvas.getContext("2d");
  values.forEach((value, i) => {
    const place = Math.min(value / top, 0.9999) * (VIRIDIS.length - 1), low = Math.floor(place);
    const color = VIRIDIS[low].map((part, c) => part + (VIRIDIS[low + 1][c] - part) * (place - low));
    pen.fillStyle = `rgba(${color.map(Math.round)},${0.7 * Math.min(1, (2 * areas[i]) / whole)})`;
    pen.fillRect(Math.floor(density.x_px[i] / side), Math.floor(density.y_px[i] / side), 1, 1);
  });
  return { canvas, side, top };
}

export function draw(canvas, view, { image, seen, picked, heat }, shown) {
  const ratio = devicePixelRatio, pen = canvas.getContext("2d");
  canvas.width = canvas.clientWidth * ratio;
  canvas.height = canvas.clientHeight * ratio;
  if (!view) return;
  pen.scale(ratio, ratio);
  pen.lineJoin = "round";
  const x = (px) => (px - view.left) / view.step, y = (px) => (px - view.top) / view.step;
  const stroke = (color, width) => {
    for (const [style, extra] of [["#000000b0", 1.5], [color, 0]]) {
      pen.strokeStyle = style;
      pen.lineWidth = width + extra;
      pen.stroke();
    }
  };
  const lines = (all, color, width) => {
    for (const line of all) {
      pen.beginPath();
      for (let i = 0; i < line.length; i += 2) pen.lineTo(x(line[i]), y(line[i + 1]));
      stroke(color, width);
    }
  };
  const circle = (left, top, radius, color, width) => {
    pen.beginPath();
    pen.arc(x(left), y(top), radius, 0, 2 * Math.PI);
    stroke(color, width);
  };
  const { mpp, table } = image.row, tipRadius = Math.max(3, 15 / mpp / view.step);

  if (table === "slides" && shown("density")) {
    const side = heat.side / view.step;
    pen.imageSmoothingEnabled = false;
    pen.drawImage(heat.canvas, x(0), y(0), heat.canvas.width * side, heat.canvas.height * side);
  }
  if (seen) {
    for (const name of ["regions", "large", "vessels"]) {
      if (shown(name)) lines(seen[name], COLORS[name], 1.5);
    }
    const { dots } = seen, name = table === "slides" ? "vessels" : "tips";
    pen.fillStyle = COLORS.vessels;
    const dotted = shown(name) && (name === "tips" || !shown("density"));
    for (let i = 0; dotted && i < dots.length; i += 2) {
      if (name === "tips") circle(dots[i], dots[i + 1], tipRadius, COLORS.tips, 1.5);
      else pen.fillRect(x(dots[i]) - 1, y(dots[i + 1]) - 1, 2, 2);
    }
  }
  if (shown("hotspots")) {
    pen.font = "bold 16px sans-serif";
    pen.textAlign = "center";
    image.hotspots.forEach((spot, i) => {
      const radius = spot.size_um / 2 / mpp / view.step;
      circle(spot.x_px, spot.y_px, radius, COLORS.hotspots, 2.5);
      const label = [i + 1, x(spot.x_px), y(spot.y_px) - radius - 6];
      pen.strokeStyle = "black";
      pen.fillStyle = "white";
      pen.strokeText(...label);
      pen.fillText(...label);
    });
  }
  if (picked) {
    const { x_px, y_px, is_large } = picked.measures;
    if (table !== "slides") {
      if (shown("tips")) circle(x_px, y_px, tipRadius, "white", 3);
    } else if (shown(is_large ? "large" : "vessels")) lines(picked.outline, "white", 3);
  }
}
