// The hook of @langchain/react reads each run on two connections, and sends its commands on a third.
// These wrap its fetch, so that a test does not depend on which of them is faster.
import { setImmediate } from "node:timers/promises";

const isStream = (url) => String(url).endsWith("/stream/events");
const isEnding = (frame) => frame.includes(":outcome");

// observing returns a fetch, and tells whether all its commands are answered and all its streams have reached one run's ending.
export function observing() {
  const open = new Set();
  async function observe(url, init) {
    const request = { ending: undefined };
    open.add(request);
    init.signal?.addEventListener("abort", () => open.delete(request));
    const response = await fetch(url, init);
    if (!isStream(url)) {
      const body = await response.arrayBuffer();
      open.delete(request);
      return new Response(body, response);
    }
    return watch(response, (frame) => {
      if (!frame.startsWith(":")) request.ending = isEnding(frame) && frame.match(/"event_id":"(.*?)"/)[1];
    });
  }
  const endings = () => [...open].map((request) => request.ending);
  return { fetch: observe, isOpen: () => open.size > 0, isQuiet: () => endings().every((id, _, all) => id && id === all[0]) };
}

// overlapping returns a fetch under which two streams of the thread protocol overlap. The first is held after
// a subagent's first values, until the client asks for a second. That is answered once the first has been read.
export function overlapping() {
  const [ended, held, asked, read, replayed] = Array.from({ length: 5 }, signal);
  let opened = 0;
  async function overlap(url, init) {
    const response = await fetch(url, init);
    if (!isStream(url)) return response;
    if (!JSON.parse(init.body).channels.includes("values")) return watch(response, (frame) => isEnding(frame) && ended.give());
    if (++opened === 1) {
      return watch(response, async (frame) => {
        if (isEnding(frame)) read.give();
        if (!frame.includes('"method":"values","params":{"namespace":["tools:')) return;
        held.give();
        await asked.given;
      });
    }
    asked.give();
    await read.given;
    await setImmediate();
    return watch(response, (frame) => isEnding(frame) && replayed.give());
  }
  return { fetch: overlap, held: Promise.all([ended.given, held.given]).then(() => setImmediate()), replayed: replayed.given };
}

// watch passes on a response's frames, and waits for after() following each.
function watch(response, after) {
  let rest = "";
  const frames = new TransformStream({
    async transform(text, out) {
      const whole = (rest + text).split("\n\n");
      rest = whole.pop();
      for (const frame of whole) {
        out.enqueue(frame + "\n\n");
        await after(frame);
      }
    },
  });
  const body = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(frames).pipeThrough(new TextEncoderStream());
  return new Response(body, response);
}

function signal() {
  let give;
  const given = new Promise((resolve) => (give = resolve));
  return { give, given };
}
