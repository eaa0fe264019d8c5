// Draws the report. What comes from the model only ever becomes a text node, never markup.
"use strict";
const report = JSON.parse(document.getElementById("report").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== false) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const code = (text) => html("code", {}, text);
const faint = (...text) => html("span", { class: "faint" }, text);

function scaled(number, unit) {
  let power = 0;
  for (; number >= 999.5 && power < 5; ++power) number /= 1000;
  return `${Number(number.toPrecision(3))} ${["", "k", "M", "G", "T", "P"][power]}${unit}`;
}
const bytes = (number) => scaled(number, "B");
const clipped = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const estimate = (of) => of.estimated_seconds !== null && `${(of.estimated_seconds * 1e6).toFixed(1)} µs`;
const operations = (kernel) => kernel.float_operations + kernel.int8_operations;
const total = (kernels, measure) => kernels.reduce((sum, kernel) => sum + measure(kernel) * kernel.iterations, 0);
const kinds = ["matmul", "attention", "reduce", "copy"];
const kindOf = (kernel) => kinds.find((kind) => kernel.label.startsWith(kind)) ?? "other";

// The address holds what is shown, so that links and the back button work.
function shown() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const within = (key, list) => (list?.[Number(asked.get(key))] ? Number(asked.get(key)) : 0);
  const entry = within("entry", report.entries);
  return { entry, view: asked.get("view") ?? "kernels", kernel: within("kernel", report.entries[entry]?.kernels) };
}
const address = (changes) => "#" + new URLSearchParams({ ...shown(), ...changes });
const kernelLink = (number) => html("a", { href: address({ view: "kernels", kernel: number }) }, `#${number + 1}`);

/** For each kernel, the one that stands for it in the first iteration of its run. */
const standIns = (entry) =>
  entry.runs.flatMap(({ first, length, times }) =>
    Array.from({ length: length * times }, (_, i) => first + (i % length)));

// ---- The graph: kernels from top to bottom as they run, and the tensors between them as arcs ----

const graph = { width: 860, left: 130, box: 44, pitch: 52 };

function drawNode(kernel, number, top, times, largest) {
  const { width, left, box } = graph;
  const meter = (y, measure, unit) => [
    svg("text", { class: "minor end", x: width - 96, y: y + 6 }, scaled(measure(kernel), unit)),
    svg("rect", { class: "track", x: width - 88, y, width: 68, height: 5 }),
    svg("rect", { class: "mark", x: width - 88, y, height: 5,
                  width: (68 * measure(kernel) * kernel.iterations * times) / largest(measure) }),
  ];
  const weights = kernel.reads.filter((read) => read.name).map((read) => read.name.split(".").slice(-2).join("."));
  const caption = [kernel.iterations !== 1 && `${kernel.iterations} iterations`, kernel.lines, [...new Set(weights)].join(", ")];
  return svg("a", { class: `node ${kindOf(kernel)}`, "data-kernel": number, transform: `translate(0 ${top})`,
                    href: address({ kernel: number }) },
    svg("rect", { class: "box", x: left, width: width - left - 10, height: box, rx: 6 }),
    svg("rect", { class: "mark", x: left + 8, y: 8, width: 4, height: box - 16, rx: 2 }),
    svg("text", { class: "minor end", x: left + 50, y: 19 }, `#${number + 1}`),
    svg("text", { class: "label", x: left + 58, y: 19 }, clipped(kernel.label, 58)),
    svg("text", { class: "minor", x: left + 58, y: 35 }, clipped(caption.filter(Boolean).join("  ·  "), 82)),
    meter(12, operations, "OP"), meter(28, movedBytes, "B"));
}
const movedBytes = (kernel) => kernel.bytes;

function drawEdge(from, to, tops) {
  const [start, end] = [tops.get(from) + graph.box * 0.68, tops.get(to) + graph.box * 0.32];
  const distance = Math.abs(end - start);
  const reach = graph.left - Math.min(graph.left * 1.3, 16 + 4.2 * Math.sqrt(Math.max(0, distance - 30)));
  return svg("path", { class: `edge${to <= from ? " back" : ""}${distance > 900 ? " far" : ""}`,
                       "data-from": from, "data-to": to, "marker-end": "url(#arrow)",
                       d: `M${graph.left} ${start} C${reach} ${start} ${reach} ${end} ${graph.left} ${end}` });
}

function drawGraph(entry) {
  const rows = entry.runs.flatMap((run) => entry.kernels.slice(run.first, run.first + run.length).map((k) => [k, run]));
  const maxima = new Map([operations, movedBytes].map((measure) =>
    [measure, rows.reduce((most, [kernel, run]) => Math.max(most, measure(kernel) * kernel.iterations * run.times), 1)]));
  const [frames, nodes, tops] = [[], [], new Map()];
  let y = 2;
  for (const { first, length, times } of entry.runs) {
    if (times > 1) {
      frames.push(
        svg("rect", { class: "frame", x: graph.left - 9, y, width: graph.width - graph.left + 8,
                      height: length * graph.pitch + 30, rx: 10 }),
        svg("text", { x: graph.left + 6, y: y + 20, "font-weight": 600 }, `repeated ${times} times`),
        svg("text", { class: "minor end", x: graph.width - 20, y: y + 20 }, `#${first + 1} to #${first + length * times}`));
      y += 30;
    }
    for (let number = first; number < first + length; ++number, y += graph.pitch) {
      tops.set(number, y);
      nodes.push(drawNode(entry.kernels[number], number, y, times, (measure) => maxima.get(measure)));
    }
    if (times > 1) y += 8;
  }
  const [standIn, edges] = [standIns(entry), new Map()];
  entry.kernels.forEach((kernel, number) => {
    for (const { producer } of kernel.reads.filter((read) => "producer" in read))
      edges.set(`${standIn[producer]} ${standIn[number]}`, [standIn[producer], standIn[number]]);
  });
  return svg("svg", { viewBox: `0 0 ${graph.width} ${y}`, "aria-label": "The graph of kernels" },
    svg("marker", { id: "arrow", viewBox: "0 0 6 6", refX: 6, refY: 3, markerWidth: 7, markerHeight: 7,
                    markerUnits: "userSpaceOnUse", orient: "auto" }, svg("path", { d: "M0 0L6 3L0 6z" })),
    frames, [...edges.values()].map(([from, to]) => drawEdge(from, to, tops)), nodes);
}

// ---- One kernel ----

const reason = (text) => html("p", { class: "why" }, text.split("`").map((part, i) => (i % 2 ? code(part) : part)));

function describeAccess(access, ...more) {
  const place = !access.name ? faint(`at ${access.space} + ${access.offset}`) : [faint(access.space, " "), code(access.name)];
  return html("div", { class: "access" }, code(access.type), " ", place, access.in_place && ", in place", more);
}

function describeKernel(entry, number) {
  const kernel = entry.kernels[number];
  const work = [kernel.int8_operations > 0 && scaled(kernel.int8_operations, "OP in int8"),
                scaled(kernel.float_operations, "FLOP"), `${bytes(kernel.bytes)} moved`,
                estimate(kernel) && `an estimated ${estimate(kernel)} on an H200`];
  const section = (title, items) => items.length > 0 && [html("h3", {}, title), items];
  const readers = entry.kernels.flatMap((reader, i) => {
    const reasons = new Set(reader.reads.filter((read) => read.producer === number).map((read) => read.not_fused));
    return reasons.size === 0 ? [] : html("div", { class: "access" }, kernelLink(i), " ", reader.label,
      [...reasons].map((why) => why && reason(`Not fused: ${why}.`)));
  });
  const source = kernel.source.map(({ file, line, text }) =>
    [html("code", { class: "faint", title: file }, `${clipped(file.split("/").pop(), 24)}:${line}`), code(text || " ")]);
  return [
    html("h2", {}, `#${number + 1} ${kernel.label}`),
    html("p", {}, work.filter(Boolean).join(", "), kernel.iterations !== 1 && `, in each of ${kernel.iterations} iterations of a loop`),
    [kernel.ops, ...kernel.storage, kernel.grids].map((text) => text && html("p", { class: "faint" }, text)),
    kernel.slow_paths.map((text) => reason(`Slow: ${text}.`)),
    kernel.note && reason(`Note: ${kernel.note}.`),
    section("Source", source.length > 0 ? [html("div", { class: "source" }, source)] : []),
    section("Reads", kernel.reads.map((read) =>
      describeAccess(read, "producer" in read && [", from ", kernelLink(read.producer)],
                     read.not_fused && reason(`Not fused: ${read.not_fused}.`)))),
    section("Writes", kernel.writes.map((write) => describeAccess(write))),
    section("Read by", readers),
  ].flat(2).filter(Boolean);
}

function choose(entry, number) {
  const standIn = String(standIns(entry)[number]);
  for (const node of document.querySelectorAll(".node, .edge"))
    node.classList.toggle("chosen", Object.values(node.dataset).includes(standIn));
  document.querySelector("aside").replaceChildren(...describeKernel(entry, number));
  if (number > 0) document.querySelector(".node.chosen").scrollIntoView({ block: "nearest" });
}

const legend = () =>
  html("p", { class: "legend" }, [...kinds, "other"].map((kind) => html("span", { class: kind }, kind)));

/** Links to the kernels that have the most of something, counting their repeats. */
function largest(entry, title, measure) {
  const sums = new Map();
  standIns(entry).forEach((standIn, i) => sums.set(standIn, (sums.get(standIn) ?? 0) + total([entry.kernels[i]], measure)));
  const first = [...sums].sort((a, b) => b[1] - a[1]).slice(0, 5);
  return faint(title, first.map(([number]) => [" ", kernelLink(number)]).flat(), ". ");
}

const kernelsView = (entry) =>
  html("div", { class: "split" },
    html("div", { class: "card" },
      html("p", { class: "faint" }, "Kernels in the order in which they run; click one. Arcs are tensors: dashed if they go " +
        "to the next repeat, and if long, drawn only for the chosen kernel. Bars compare the work of all a kernel's repeats."),
      html("p", {}, largest(entry, "Most arithmetic:", operations), largest(entry, "Most bytes:", movedBytes)),
      legend(), drawGraph(entry)),
    html("aside", { class: "card" }));

// ---- The memory plan ----

function drawArena(entry, arena) {
  const [width, height, left, top, bottom] = [1400, 400, 70, 24, 364];
  const count = entry.kernels.length;
  const x = (kernel) => left + ((width - left - 10) * kernel) / count;
  const y = (offset) => bottom - ((bottom - top) * offset) / Math.max(arena.bytes, 1);
  const tick = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => count / step <= 20) ?? Math.ceil(count / 20);
  const peak = x(arena.peak_kernel + 0.5);
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, "aria-label": "The arena over time" },
    [0, 0.25, 0.5, 0.75, 1].map((share) => share * arena.bytes).map((offset) => [
      svg("line", { class: "grid", x1: left, x2: x(count), y1: y(offset), y2: y(offset) }),
      svg("text", { class: "minor end", x: left - 8, y: y(offset) + 4 }, bytes(offset))]),
    entry.kernels.map((_, i) => (i + 1) % tick === 0 &&
      svg("text", { class: "minor middle", x: x(i + 0.5), y: bottom + 18 }, `#${i + 1}`)),
    arena.buffers.map((buffer) =>
      svg("a", { href: address({ view: "kernels", kernel: buffer.first }) },
        svg("rect", { class: `buffer ${kindOf(entry.kernels[buffer.first])}${buffer.updates > 0 ? " updated" : ""}`,
                      x: x(buffer.first), width: x(buffer.last + 1) - x(buffer.first), y: y(buffer.offset + buffer.bytes),
                      height: Math.max(1, y(0) - y(buffer.bytes)) },
          svg("title", {}, `${buffer.type}, ${bytes(buffer.bytes)}, #${buffer.first + 1} to #${buffer.last + 1}`)))),
    svg("line", { class: "peak", x1: peak, x2: peak, y1: top - 20, y2: bottom }),
    svg("text", { class: `peak${peak > width / 2 ? " end" : ""}`, x: peak + (peak > width / 2 ? -6 : 6), y: top - 8 },
        `peak: ${bytes(arena.peak_bytes)} live at #${arena.peak_kernel + 1}`));
}

/** `columns` holds a title and a class for each. */
const table = (columns, rows) =>
  html("table", {},
    html("tr", {}, columns.map(([title, kind = false]) => html("th", { class: kind }, title))),
    rows.map((row) => html("tr", {}, row.map((cell, i) => html("td", { class: columns[i][1] ?? false }, cell)))));

function shareBar(part, whole) {
  const bar = html("div", { title: `${((100 * part) / whole).toFixed(1)}%` });
  bar.style.width = `${(100 * part) / whole}%`;
  return bar;
}

function spaceCard(title, space) {
  const size = (tensor) => tensor.bytes * tensor.offsets.length;
  const rows = [...space.tensors].sort((a, b) => size(b) - size(a)).map((tensor) =>
    [code(tensor.name), code(tensor.type), `${tensor.offsets.length}`, bytes(tensor.bytes), `${tensor.offsets[0]}`,
     shareBar(size(tensor), space.bytes)]);
  const columns = [["name"], ["type"], ["count", "number"], ["size", "number"], ["first offset", "number"], ["share", "share"]];
  return rows.length > 0 &&
    html("div", { class: "card" }, html("h2", {}, title, html("small", {}, bytes(space.bytes))), table(columns, rows));
}

function arenaCard(entry, space, arena) {
  const standIn = standIns(entry);
  const rows = arena.buffers.filter((buffer) => standIn[buffer.first] === buffer.first).map((buffer) =>
    [code(buffer.type), [kernelLink(buffer.first), " to ", kernelLink(buffer.last)],
     buffer.updates > 0 && "updated in place", bytes(buffer.bytes), `${buffer.offset}`]);
  return rows.length > 0 && html("div", { class: "card" },
    html("h2", {}, space === "arena" ? "Arena" : `Each thread's ${space} arena`, html("small", {}, `${bytes(arena.bytes)}, planned for the largest sizes`)),
    html("p", { class: "faint" }, "Each box is a tensor: as wide as its life, as tall as its size, at its offset, and in " +
                                  "the colour of the kernel that makes it. Those with an outline are updated in place."),
    legend(), drawArena(entry, arena),
    html("details", {}, html("summary", {}, "As a table, without the repeats"),
      table([["type"], ["lifetime"], [""], ["size", "number"], ["offset", "number"]], rows)));
}

const memoryView = (entry) =>
  html("div", {}, Object.entries(entry.arenas).map(([space, arena]) => arenaCard(entry, space, arena)),
       spaceCard("Weights", report.weights), spaceCard("State", report.state));

// ---- The page ----

function summarise(entry) {
  const sizes = Object.entries(entry.sizes).map(([name, size]) => `${name} = ${size}`).join(", ");
  return [
    ["kernels", `${entry.kernels.length}`], sizes && ["at the sizes", sizes],
    ["arithmetic", scaled(total(entry.kernels, operations), "OP")], ["moved", bytes(total(entry.kernels, movedBytes))],
    estimate(entry) && ["launches", `${entry.launches}`], estimate(entry) && ["estimated on an H200", estimate(entry)],
    ["weights", bytes(report.weights.bytes)], ["state", bytes(report.state.bytes)], ["arena", bytes(entry.arenas.arena.bytes)],
  ].filter(Boolean).map(([name, value]) => html("div", {}, name, html("b", {}, value)));
}

let drawn = "";
function show() {
  const now = shown();
  const entry = report.entries[now.entry];
  if (!entry) return;
  const tab = (text, isCurrent, changes) => html("a", { href: address(changes), "aria-current": isCurrent }, text);
  document.getElementById("entries").replaceChildren(...report.entries.map(({ name, variant }, i) =>
    tab(variant ? `${name}, ${variant}` : name, i === now.entry, { entry: i, kernel: 0 })));
  document.getElementById("views").replaceChildren(
    tab("Kernels", now.view !== "memory", { view: "kernels" }), tab("Memory", now.view === "memory", { view: "memory" }));
  if (drawn !== `${now.entry} ${now.view}`) {
    drawn = `${now.entry} ${now.view}`;
    document.getElementById("summary").replaceChildren(...summarise(entry));
    document.querySelector("main").replaceChildren(now.view === "memory" ? memoryView(entry) : kernelsView(entry));
  }
  if (now.view !== "memory" && entry.kernels.length > 0) choose(entry, now.kernel);
}

document.title = `${report.model.split("/").pop()} · fhc explain`;
document.querySelector("h1").append(report.model, html("small", {}, `for ${report.target}`));
addEventListener("hashchange", show);
show();
