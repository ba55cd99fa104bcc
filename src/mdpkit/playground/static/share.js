// The scene as a link, a world file or Python. A link keeps the scene after its #, so no server stores it.

import { byId, html } from "./dom.js";

const LARGEST_SCRIPT = 4_000_000; // bytes, unpacked
const MARK = "#scene=";

const through = (bytes, transform) => new Blob([bytes]).stream().pipeThrough(transform);

async function linkTo(chapters) {
  const packed = await new Response(
    through(JSON.stringify(chapters), new CompressionStream("deflate")),
  ).arrayBuffer();
  const letters = btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""));
  return new URL(MARK + letters.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", ""), location.href)
    .href;
}

export const hasLink = () => location.hash.startsWith(MARK);

/** The chapters in the page's address, or null if the link is damaged. The server checks what they say. */
export async function linkedChapters() {
  let size = 0;
  const bounded = new TransformStream({
    transform: (chunk, out) => ((size += chunk.length) > LARGEST_SCRIPT ? out.error() : out.enqueue(chunk)),
  });
  try {
    const letters = atob(location.hash.slice(MARK.length).replaceAll("-", "+").replaceAll("_", "/"));
    const packed = Uint8Array.from(letters, (letter) => letter.charCodeAt(0));
    const chapters = await new Response(
      through(packed, new DecompressionStream("deflate")).pipeThrough(bounded),
    ).json();
    return chapters.length > 0 && chapters.every(({ moves }) => moves.every(Array.isArray)) ? chapters : null;
  } catch {
    return null;
  }
}

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

export class Sharing {
  #timer = null;

  constructor(connection, pause) {
    this.connection = connection;
    const say = (text) => (byId("shared").textContent = text);
    const copy = (text) =>
      navigator.clipboard.writeText(text).then(
        () => say("Copied."),
        () => say("Select the text to copy it."),
      );
    const actions = {
      "copy-link": () => copy(byId("link").value),
      "copy-python": () => copy(byId("python").textContent),
      "save-python": () => download(new Blob([byId("python").textContent]), "scene.py"),
      async "save-world"() {
        const response = await connection.worldFile();
        if (!response) return say("The world could not be saved.");
        download(await response.blob(), response.headers.get("content-disposition").split('"')[1]);
      },
      share: () => {
        pause();
        say("");
        return this.#open();
      },
    };
    for (const [id, act] of Object.entries(actions)) byId(id).addEventListener("click", act);
    byId("link").addEventListener("focus", ({ target }) => target.select());
  }

  /** Once the scene has been still for a moment, put it in the address, so that reloading keeps it. */
  changed() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(async () => {
      const script = await this.connection.script();
      if (script) history.replaceState(null, "", await linkTo(script.chapters));
    }, 1200);
  }

  async #open() {
    const script = await this.connection.script();
    if (!script) return;
    byId("link").value = await linkTo(script.chapters);
    byId("python").textContent = script.python;
    byId("link-note").textContent = script.whole
      ? "It replays this run, with your edits and steering, for anyone who is running mdpkit play."
      : "This run has too many edits to keep, so the link and the Python start afresh with its present settings.";
    byId("sharing").showModal();
  }
}
