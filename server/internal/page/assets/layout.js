// A layered layout, from top to bottom. Edges that go back are turned round, nodes get a
// row, long edges get a bend in each row that they cross, and rows are then ordered and spaced.

const rowGap = 34;
const nodeGap = 24;
const bendGap = 16;
const loopReach = 26;
const margin = 14;
const sweeps = 8;

// layOut takes nodes as {name, width, height}, of which the first is the start and the last
// the end, and edges as {from, to}. It gives each node the x and y of its middle, and each
// edge its points. It returns the size of the whole.
export function layOut(nodes, edges) {
  const byName = new Map(nodes.map((node) => [node.name, Object.assign(node, { row: 0, above: [], below: [] })]));
  const links = edges.filter(({ from, to }) => from !== to).map((edge) => ({ edge, top: byName.get(edge.from), bottom: byName.get(edge.to) }));
  const loops = edges.filter(({ from, to }) => from === to);
  for (const { from } of loops) byName.get(from).loops = true;

  const order = turnBackEdges(nodes, links);
  assignRows(order, links, nodes[0], nodes.at(-1));
  const rows = fillRows(order, links);
  orderRows(rows);
  const whole = { width: placeAcross(rows), height: placeDown(rows) };
  route(links);
  for (const edge of loops) {
    const { x, y, width } = byName.get(edge.from);
    const side = x + width / 2;
    edge.points = [{ x: side, y: y - 8 }, { x: side + loopReach, y }, { x: side, y: y + 8 }];
  }
  return whole;
}

// turnBackEdges makes the links acyclic, and returns the nodes with each before those below it.
function turnBackEdges(nodes, links) {
  const leaving = Map.groupBy(links, (link) => link.top);
  const open = new Set();
  const finished = new Set();
  function visit(node) {
    if (finished.has(node)) return;
    open.add(node);
    for (const link of (leaving.get(node) ?? []).toReversed()) {
      if (open.has(link.bottom)) Object.assign(link, { top: link.bottom, bottom: link.top, turned: true });
      else visit(link.bottom);
    }
    open.delete(node);
    finished.add(node);
  }
  for (const node of nodes) visit(node);
  return [...finished].reverse();
}

// assignRows puts each node below all that lead to it, the start alone at the top and the end alone at the bottom.
function assignRows(order, links, start, end) {
  const arriving = Map.groupBy(links, (link) => link.bottom);
  for (const node of order) {
    const rows = (arriving.get(node) ?? []).map((link) => link.top.row + 1);
    node.row = Math.max(node === start ? 0 : 1, ...rows);
  }
  end.row = Math.max(...order.map((node) => (node === end ? 1 : node.row + 1)));
}

// fillRows gives each link its chain of nodes and bends, one in each row.
function fillRows(order, links) {
  const rows = Array.from({ length: Math.max(...order.map((node) => node.row)) + 1 }, () => []);
  for (const node of order) rows[node.row].push(node);
  for (const link of links) {
    link.chain = [link.top];
    for (let row = link.top.row + 1; row < link.bottom.row; row++) {
      const bend = { isBend: true, row, width: 0, height: 0, above: [], below: [] };
      rows[row].push(bend);
      link.chain.push(bend);
    }
    link.chain.push(link.bottom);
    for (let i = 1; i < link.chain.length; i++) {
      link.chain[i - 1].below.push(link.chain[i]);
      link.chain[i].above.push(link.chain[i - 1]);
    }
  }
  return rows;
}

const mean = (numbers, orElse) => (numbers.length > 0 ? numbers.reduce((sum, n) => sum + n) / numbers.length : orElse);

function crossings(rows) {
  let total = 0;
  for (const row of rows) {
    const ends = row.flatMap((node) => node.below.map(({ index }) => index).sort((a, b) => a - b));
    ends.forEach((end, i) => (total += ends.slice(i + 1).filter((later) => later < end).length));
  }
  return total;
}

// orderRows sorts each row by where its neighbours are, and keeps the order with the fewest crossings.
function orderRows(rows) {
  const number = (row) => row.forEach((node, i) => (node.index = i));
  rows.forEach(number);
  let best = { rows: rows.map((row) => [...row]), crossings: crossings(rows) };
  for (let sweep = 0; sweep < sweeps && best.crossings > 0; sweep++) {
    const side = sweep % 2 === 0 ? "above" : "below";
    for (const row of side === "above" ? rows : rows.toReversed()) {
      const pull = new Map(row.map((node) => [node, mean(node[side].map(({ index }) => index), node.index)]));
      number(row.sort((a, b) => pull.get(a) - pull.get(b)));
    }
    const now = crossings(rows);
    if (now < best.crossings) best = { rows: rows.map((row) => [...row]), crossings: now };
  }
  rows.splice(0, rows.length, ...best.rows);
}

const reachRight = (node) => node.width / 2 + (node.loops ? loopReach : 0);

// space puts a row's nodes as near as it can to where each is wanted, in their order. Those
// that would overlap move as one block, and a bend gives way to a node.
function space(row, wanted) {
  const blocks = [];
  let offset = 0;
  row.forEach((node, i) => {
    if (i > 0) offset += reachRight(row[i - 1]) + node.width / 2 + (node.isBend || row[i - 1].isBend ? bendGap : nodeGap);
    const weight = node.isBend ? 0.02 : 1;
    let block = { members: [{ node, offset }], weight, at: wanted(node) - offset };
    while (blocks.length > 0 && blocks.at(-1).at > block.at) {
      const left = blocks.pop();
      const both = left.weight + block.weight;
      block = { members: [...left.members, ...block.members], weight: both, at: (left.at * left.weight + block.at * block.weight) / both };
    }
    blocks.push(block);
  });
  for (const { members, at } of blocks) {
    for (const { node, offset } of members) node.x = at + offset;
  }
}

function placeAcross(rows) {
  for (const row of rows) space(row, () => 0);
  for (let sweep = 0; sweep <= sweeps; sweep++) {
    const side = sweep % 2 === 0 ? "above" : "below";
    const wanted = (node) => {
      // A node lines up with nodes if it can, and a bend with bends, which keeps long edges straight.
      const alike = node[side].filter((other) => other.isBend === node.isBend);
      return mean((alike.length > 0 ? alike : node.isBend ? node[side] : []).map(({ x }) => x), node.x);
    };
    for (const row of side === "above" ? rows : rows.toReversed()) space(row, wanted);
  }
  const all = rows.flat();
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity) - margin;
  for (const node of all) node.x -= left;
  return all.reduce((most, node) => Math.max(most, node.x + reachRight(node)), 0) + margin;
}

function placeDown(rows) {
  let top = margin;
  for (const row of rows) {
    const height = Math.max(0, ...row.map((node) => node.height));
    for (const node of row) Object.assign(node, { y: top + height / 2, height: node.isBend ? height : node.height });
    top += height + rowGap;
  }
  return top - rowGap + margin;
}

// ports spreads the links that meet one side of each node, in the order of their other ends.
function ports(links, nodeOf, neighbourOf) {
  const at = new Map();
  for (const [node, own] of Map.groupBy(links, nodeOf)) {
    own.sort((a, b) => neighbourOf(a).x - neighbourOf(b).x || Boolean(a.turned) - Boolean(b.turned));
    const step = Math.min(22, (node.width * 0.6) / Math.max(own.length - 1, 1));
    own.forEach((link, i) => at.set(link, node.x + (i - (own.length - 1) / 2) * step));
  }
  return at;
}

function route(links) {
  const leaves = ports(links, (link) => link.top, (link) => link.chain[1]);
  const arrives = ports(links, (link) => link.bottom, (link) => link.chain.at(-2));
  for (const link of links) {
    const { top, bottom, chain } = link;
    const bends = chain.slice(1, -1).flatMap(({ x, y, height }) => [{ x, y: y - height / 2 }, { x, y: y + height / 2 }]);
    const points = [{ x: leaves.get(link), y: top.y + top.height / 2 }, ...bends, { x: arrives.get(link), y: bottom.y - bottom.height / 2 }];
    link.edge.points = link.turned ? points.reverse() : points;
  }
}
