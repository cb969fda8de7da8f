"use strict";
const table = document.getElementById("rows");
if (table) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });

  for (const heading of headings) {
    heading.querySelector("button")?.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      const compare = heading.classList.contains("n") ? (a, b) => a - b : collator.compare;
      const keyed = rows.map((row) => [row.cells[heading.cellIndex].dataset.key, row]);
      // Missing values come last in both directions.
      keyed.sort(([a], [b]) => (a === "") - (b === "") || sign * compare(a, b));
      body.replaceChildren();
      body.append(...keyed.map(([, row]) => row));
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    });
  }

  const filter = document.getElementById("filter");
  const applyFilter = () => {
    const text = filter.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(text);
    const count = rows.filter((row) => !row.hidden).length;
    document.getElementById("shown").textContent = text ? `${count} of ${rows.length} shown.` : "";
  };
  filter.addEventListener("input", applyFilter);
  document.getElementById("check").addEventListener("click", ({ target }) => {
    if (!target.matches("a")) return;
    filter.value = "";
    applyFilter();
  });

  const dialog = document.getElementById("large");
  const enlarge = ({ target }) => {
    if (!target.matches("img")) return;
    const name = target.closest("tr").cells[0].dataset.key;
    Object.assign(dialog.querySelector("img"), { src: target.src, alt: target.alt });
    dialog.querySelector("p").textContent = `${target.alt}: ${name}`;
    dialog.showModal();
  };
  body.addEventListener("click", enlarge);
  body.addEventListener("keydown", (event) => event.key === "Enter" && enlarge(event));
  dialog.addEventListener("click", () => dialog.close());
}
