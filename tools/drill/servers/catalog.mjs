// A product catalog in Node. Its work is fuzzy matching, on the event loop.

import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { argv } from "node:process";

const SHELF = 700;
// A search reads this many shelves, and an item's page one.
const SHELVES = 26;

/** @param {number} number */
const nameOf = (number) => createHash("sha1").update(`${number}`).digest("hex").slice(0, 24);

const shelves = Array.from({ length: SHELVES }, (_, shelf) =>
  Array.from({ length: SHELF }, (_, place) => nameOf(shelf * SHELF + place)),
);

/**
 * @param {string} from
 * @param {string} to
 */
function editDistance(from, to) {
  let above = [...Array(to.length + 1).keys()];
  for (let row = 0; row < from.length; row++) {
    const costs = [row + 1];
    for (let column = 0; column < to.length; column++) {
      const replaced = (above[column] ?? 0) + (from[row] === to[column] ? 0 : 1);
      costs.push(Math.min(replaced, (above[column + 1] ?? 0) + 1, (costs[column] ?? 0) + 1));
    }
    above = costs;
  }
  return above[to.length] ?? 0;
}

/**
 * @param {string} name
 * @param {string[]} candidates
 */
function closest(name, candidates) {
  return candidates
    .map((candidate) => ({ candidate, distance: editDistance(name, candidate) }))
    .sort((a, b) => a.distance - b.distance)
    .slice(0, 5);
}

// Longer than a drill, so that no connection closes just as Envoy reuses it.
const server = createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
  const [, kind, digits] = /^\/(items|search)\/(\d{1,9})$/.exec(request.url ?? "") ?? [];
  if (!kind) {
    response.writeHead(404, {}).end("");
    return;
  }
  const number = Number(digits);
  const candidates = kind === "search" ? shelves.flat() : (shelves[number % SHELVES] ?? []);
  const found = closest(nameOf(number), candidates);
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(found));
});
server.listen(Number(argv[2]), "127.0.0.1");
