// Comparing costs the product of the two lengths. Past this, the lines between
// the first change and the last are shown as removed and added.
const maxCells = 4_000_000;

// diff returns the lines of two texts in order, each as [sign, line], where the
// sign is "-", "+" or " ".
export function diff(before, after) {
  const [a, b] = [before, after].map((text) => (text === "" ? [] : text.split("\n")));
  if (a.at(-1) === "" && b.at(-1) === "") {
    a.pop();
    b.pop();
  }
  const shortest = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const middle = (lines) => lines.slice(head, lines.length - tail);
  return [...signed(" ", a.slice(0, head)), ...align(middle(a), middle(b)), ...signed(" ", a.slice(a.length - tail))];
}

const signed = (sign, lines) => lines.map((line) => [sign, line]);

function align(a, b) {
  if (a.length * b.length > maxCells) return [...signed("-", a), ...signed("+", b)];
  // common[i][j] is how many lines a[i:] and b[j:] can share.
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  let i = 0;
  let j = 0;
  while (i < a.length && j < b.length) {
    if (a[i] === b[j]) {
      lines.push([" ", a[i++]]);
      j++;
    } else if (common[i + 1][j] >= common[i][j + 1]) lines.push(["-", a[i++]]);
    else lines.push(["+", b[j++]]);
  }
  return [...lines, ...signed("-", a.slice(i)), ...signed("+", b.slice(j))];
}
