// Back and Forward return to where the page was scrolled. The browser would restore that
// before the view is back, so each entry of its history gets a key here.

history.scrollRestoration = "manual";

const places = new Map();
let key;

export function savePlace() {
  const boxes = [...document.querySelectorAll(".scrolls")].map((box) => [box, box.scrollTop]);
  places.set(key, { top: scrollY, boxes });
}

// restorePlace goes to the top of an entry that is new.
export function restorePlace() {
  if (!history.state) history.replaceState({ key: Math.random() }, "");
  key = history.state.key;
  const { top, boxes } = places.get(key) ?? { top: 0, boxes: [] };
  scrollTo(0, top);
  for (const [box, scrollTop] of boxes) box.scrollTop = scrollTop;
}
