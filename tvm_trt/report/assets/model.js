// The page's data, joined up: nodes with their places, neighbours, colours and text to search.
"use strict";

const model = JSON.parse(document.getElementById("data").textContent);
const [NODE_WIDTH, NODE_HEIGHT] = model.nodeSize;

// Orange is kept for TVM, and partitions that follow each other get distant hues.
const HUES = [215, 150, 275, 185, 320, 95, 245];
const shades = (hue, saturation) => ({
  strong: `hsl(${hue} ${saturation}% 42%)`,
  light: `hsl(${hue} ${saturation}% 93%)`,
});
const TVM_COLOUR = { strong: "#ea580c", light: "#ffe0c7" };
const partitionColour = (number) => shades(HUES[number % HUES.length], 58);

function colourOf(node) {
  if (node.kind === "tensorrt") return partitionColour(node.partition);
  if (node.kind === "tvm") return TVM_COLOUR;
  return node.kind === "other" ? shades(215, 8) : { strong: "#334155", light: "#ffffff" };
}

function placeOf(node) {
  if (node.kind === "tensorrt") return `Partition ${node.partition}`;
  if (node.kind === "other") return node.op ? "Not computed" : "Bookkeeping of TVM's";
  return { tvm: "Left to TVM", input: "Input", output: "Output" }[node.kind];
}

for (const remedy of model.remedies) {
  for (const place of remedy.fallbacks) model.fallbacks[place].remedy = remedy;
}
model.nodes.forEach((node, place) => {
  [node.x, node.y] = model.centres[place];
  node.box = boxOf([[node.x, node.y]]);
  node.colour = colourOf(node);
  node.label = node.op || (node.kind === "other" ? "bookkeeping" : node.kind);
  node.sources = [];
  node.users = [];
  const reason = model.fallbacks[node.fallback]?.reason ?? "";
  node.text = [node.name, node.label, reason, ...node.results, ...node.weights, ...node.layers]
    .join("\n")
    .toLowerCase();
});
model.edges = model.edges.map(([from, to, route]) => {
  const [source, target] = [model.nodes[from], model.nodes[to]];
  source.users.push(target);
  target.sources.push(source);
  const ends = [
    [source.x, source.y + NODE_HEIGHT / 2],
    [target.x, target.y - NODE_HEIGHT / 2],
  ];
  const points = route.length ? route : ends;
  return { source, target, points, isRouted: route.length > 0, box: boxOf(points) };
});

function boxOf(points) {
  const box = { left: Infinity, top: Infinity, right: -Infinity, bottom: -Infinity };
  for (const [x, y] of points) {
    box.left = Math.min(box.left, x - NODE_WIDTH / 2);
    box.right = Math.max(box.right, x + NODE_WIDTH / 2);
    box.top = Math.min(box.top, y - NODE_HEIGHT);
    box.bottom = Math.max(box.bottom, y + NODE_HEIGHT);
  }
  return box;
}

const boxOfNodes = (nodes) => boxOf(nodes.length ? nodes.map(({ x, y }) => [x, y]) : [[0, 0]]);

function search(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = model.nodes.filter((node) => words.every((word) => node.text.includes(word)));
  const isExact = (node) => node.name.toLowerCase() === query.trim().toLowerCase();
  return [...found.filter(isExact), ...found.filter((node) => !isExact(node))];
}
