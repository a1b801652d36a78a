// Requests to the server. Addresses are relative, so each one carries the token in the page's own path.

const GONE = "The review is no longer running. Start it again, and open the new address that it prints.";

async function request(path, parameters = {}, options = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value !== null);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: "insugen failed. Its terminal says why." }));
  throw Object.assign(new Error(error), { conflict: response.status === 409 });
}

export const get = async (path, parameters) => (await request(path, parameters)).json();

export const post = async (path, content) =>
  (await request(path, {}, { method: "POST", body: JSON.stringify(content) })).json();

/** Remembers the results that were asked for last. A failed one is tried again. */
function remembering(most, load, release) {
  const kept = new Map();
  return (...given) => {
    const key = JSON.stringify(given);
    const result = kept.get(key) ?? load(...given);
    kept.delete(key);
    kept.set(key, result);
    result.catch(() => kept.delete(key));
    if (kept.size > most) {
      const [oldest, old] = kept.entries().next().value;
      kept.delete(oldest);
      old.then(release, () => {});
    }
    return result;
  };
}

export const picture = remembering(
  5,
  async (photo) => createImageBitmap(await (await request(`photos/${photo}/picture`)).blob()),
  (bitmap) => bitmap.close(),
);

/** A card's picture. A further argument is not sent, but a new value there fetches the picture anew. */
export const cardPicture = remembering(
  400,
  async (photo, parameters) => {
    const response = await request(`photos/${photo}/card`, parameters);
    return {
      matrix: JSON.parse(response.headers.get("X-Matrix")),
      url: URL.createObjectURL(await response.blob()),
    };
  },
  ({ url }) => URL.revokeObjectURL(url),
);
