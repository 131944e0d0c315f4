// Sorts tables, filters lists and folds long texts. Without it the page is whole, but for a list's later entries.
const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const PAGE = 100;

function sortable(table) {
  const [headers, body] = [all("thead th", table), table.tBodies[0]];
  headers.forEach((header, column) => {
    const sort = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const cells = [...body.rows].map((row) => ({ row, text: row.cells[column].textContent }));
      const figures = column > 0 && cells.every(({ text }) => /^([+-]?\d|$)/.test(text));
      const value = (text) => (Number.isNaN(parseFloat(text)) ? sign * Infinity : parseFloat(text)); // A blank goes last.
      const compare = (a, b) => (figures ? value(a) - value(b) || 0 : a.localeCompare(b, undefined, { numeric: true }));
      body.append(...cells.sort((a, b) => sign * compare(a.text, b.text)).map(({ row }) => row));
    };
    header.replaceChildren(make("button", { textContent: header.textContent || "Name", onclick: sort, title: "Sort" }));
  });
}

// A text is folded only with a button that says so.
function fold(text) {
  const { length } = text.textContent;
  if (text.nextElementSibling?.matches(".unfold") || (length < 700 && text.textContent.split("\n").length < 12)) return;
  const toggle = () =>
    (button.textContent = text.classList.toggle("folded")
      ? `Show all ${length.toLocaleString("en")} characters`
      : "Show less");
  const button = make("button", { className: "unfold", onclick: toggle });
  text.after(button);
  toggle();
}

function filterable(list) {
  const [box, form, shown] = [".entries", "form", ".shown"].map((selector) => list.querySelector(selector));
  const entries = [...box.children, ...list.querySelector("template").content.children];
  const [more, rest] = all(".more button", list);
  const facets = all("select", form);
  const valuesOf = (entry, { name }) => all(`[data-${name}]`, entry).map((part) => part.textContent);
  for (const select of facets) {
    const each = entries.map((entry) => valuesOf(entry, select));
    const values = [...new Set(each.flat())].sort();
    for (const value of values) select.append(new Option(value, value));
    select.parentElement.hidden = values.every((value) => each.every((own) => own.includes(value)));
  }
  let texts;
  let found = entries;
  const show = (count) => {
    box.replaceChildren();
    for (const entry of found.slice(0, count)) box.append(entry);
    all(".text", box).forEach(fold);
    const [here, of] = [box.children.length, found.length].map((number) => number.toLocaleString("en"));
    shown.textContent = `Showing ${here} of ${of}${found.length < entries.length ? " that match" : ""}.`;
    more.hidden = rest.hidden = count >= found.length;
  };
  form.oninput = () => {
    texts ??= entries.map((entry) =>
      all("bdi, .text", entry)
        .map((part) => part.textContent)
        .join("\n")
        .toLowerCase(),
    );
    const words = form.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = facets.filter((select) => select.selectedIndex > 0);
    const fits = (entry) => chosen.every((select) => valuesOf(entry, select).includes(select.value));
    found = entries.filter((entry, index) => words.every((word) => texts[index].includes(word)) && fits(entry));
    show(Number(list.dataset.first));
  };
  form.onsubmit = (event) => event.preventDefault();
  form.hidden = false;
  more.onclick = () => show(box.children.length + PAGE);
  rest.onclick = () => show(Infinity);
  show(box.children.length);
}

all("table:not(.matrix)")
  .filter((table) => table.tBodies[0].rows.length > 1)
  .forEach(sortable);
all(".listing").forEach(filterable);

const widths = new ResizeObserver((changes) => {
  for (const { target } of changes)
    target.parentElement.classList.toggle("wide", target.scrollWidth > target.clientWidth + 1);
});
for (const box of all(".scroll")) widths.observe(box);

let closed = [];
onbeforeprint = () => (closed = all("details:not([open])")).forEach((section) => (section.open = true));
onafterprint = () => closed.forEach((section) => (section.open = false));
