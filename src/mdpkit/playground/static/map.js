// A grid's map as cells, and the edits that the brushes make to it.

export const STEPS = [
  [0, -1],
  [0, 1],
  [1, 0],
  [-1, 0],
]; // up, down, right, left: the model's order

const PLAIN = {
  name: "",
  wall: false,
  start: false,
  terminal: false,
  absorbing: false,
  reward: null,
  collision_reward: null,
};
const SYMBOLS = [..."ABCDEFHIJKLMNOPQRTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"];

const rowsOf = (grid) => grid.map.split("\n").map((row) => [...row]);

/** `cells` is in reading order, and `states` is those of them that are not walls. */
export function layoutOf(grid, defaults) {
  const kinds = { ...defaults, ...grid.legend };
  const rows = rowsOf(grid);
  const cells = rows.flatMap((symbols, row) =>
    symbols.map((symbol, column) => {
      const name = `${column + grid.origin},${rows.length - 1 - row + grid.origin}`;
      return { row, column, name, kind: kinds[symbol] };
    }),
  );
  return {
    rows: rows.length,
    columns: rows[0].length,
    cells,
    states: cells.filter((cell) => !cell.kind.wall),
  };
}

export function brushKind(brush, reward) {
  const kinds = {
    wall: { wall: true },
    start: { start: true },
    reward: { reward },
    exit: { terminal: true, reward },
  };
  return { ...PLAIN, ...kinds[brush] };
}

export const sameKind = (one, other) =>
  Object.keys(PLAIN).every((key) => key === "name" || one[key] === other[key]);

/** The grid's settings with `kind` at a cell. There is one start, so painting it moves it. */
export function painted(grid, defaults, { row, column }, kind) {
  return edited(
    grid,
    defaults,
    (rows, symbolFor, kinds) => {
      const clear = (symbol) =>
        kinds[symbol].start ? symbolFor({ ...kinds[symbol], name: "", start: false }) : symbol;
      const changed = kind.start ? rows.map((symbols) => symbols.map(clear)) : rows;
      changed[row][column] = symbolFor(kind);
      return changed;
    },
    kind.start ? { start: null } : {},
  );
}

/** The bottom left corner stays put, so that cells keep their names. */
export function resized(grid, defaults, size) {
  return edited(grid, defaults, (rows, symbolFor) => {
    const { height = rows.length, width = rows[0].length } = size;
    const free = symbolFor(PLAIN);
    const row = (_, at) =>
      Array.from({ length: width }, (_, column) => rows[rows.length - height + at]?.[column] ?? free);
    return Array.from({ length: height }, row);
  });
}

function edited(grid, defaults, edit, more = {}) {
  const legend = { ...grid.legend };
  const kinds = { ...defaults, ...legend };
  function symbolFor(kind) {
    const known = Object.keys(kinds).find((symbol) => sameKind(kinds[symbol], kind));
    if (known) return known;
    let symbol = SYMBOLS.find((spare) => !(spare in kinds));
    for (let code = 0x100; !symbol || symbol in kinds; code++) symbol = String.fromCodePoint(code);
    kinds[symbol] = legend[symbol] = kind;
    return symbol;
  }
  const map = edit(rowsOf(grid), symbolFor, kinds)
    .map((row) => row.join(""))
    .join("\n");
  const used = Object.entries(legend).filter(([symbol]) => map.includes(symbol));
  return { grid: { map, legend: Object.fromEntries(used), ...more } };
}
