// The table of keys under the open prefix.
/* global overview, keysUnder, count, size, duration, plural, bandOf, paintOf, byId, element,
   button */
/* exported setUpTable, drawTable */

const FIRST_ROWS = 50;
const COLUMNS = [
  {field: 'key', title: 'Key'},
  {field: 'db', title: 'DB', format: String},
  {field: 'bytes', title: 'Size', format: size},
  {field: 'reads', title: '≈ Reads', format: count},
  {field: 'writes', title: '≈ Writes', format: count},
  {field: 'idle_ms', title: 'Idle', format: duration},
  {field: 'write_idle_ms', title: 'Since write', format: duration},
  {field: 'freq', title: 'LFU', format: String},
  {field: 'ttl_ms', title: 'TTL', format: duration},
];
const table = {field: 'reads', descending: true, limit: FIRST_ROWS};

// The pieces between stars, in order. No regular expression, which some patterns would stall.
function matcher(query) {
  const pieces = query.toLowerCase().split('*');
  return ({key}) => {
    const name = key.toLowerCase();
    let from = 0;
    return pieces.every((piece) => {
      const at = name.indexOf(piece, from);
      from = at + piece.length;
      return at >= 0;
    });
  };
}

// Unknown values come last in either direction.
function compareKeys({[table.field]: a}, {[table.field]: b}) {
  if (a === null || b === null) return (a === null) - (b === null);
  return ((a > b) - (a < b)) * (table.descending ? -1 : 1);
}

function keyRow(key, measure) {
  const swatch = element('span', 'swatch');
  swatch.style.background = paintOf(bandOf(measure.bands, key[measure.column]));
  return element('tr', '', element('td', 'name', swatch, key.key),
    ...COLUMNS.slice(1).map(({field, format}) =>
      element('td', '', key[field] === null ? '–' : format(key[field]))));
}

function tableNote(node, listed, found) {
  const scope = `${plural(node.keys, 'key')}${node.parent ? ` in ${node.label}` : ''}`;
  const matches = found < listed ? ` Matching: ${count(found)}.` : '';
  return listed === node.keys ? `All ${scope}.${matches}`
    : `This page lists ${count(listed)} of the ${scope}: the largest, the most read and written, ` +
      `and a random sample. Totals above count every key; a .csv lists them all.${matches}`;
}

function drawTable(view, limit = FIRST_ROWS) {
  const listed = keysUnder(view.node);
  const trait = byId('trait').value;
  const found = listed.filter(matcher(byId('search').value.trim()))
    .filter((key) => trait === '' || key.traits >> trait & 1).sort(compareKeys);
  table.limit = limit;
  byId('rows').replaceChildren(
    ...found.slice(0, limit).map((key) => keyRow(key, overview.measures[view.measure])));
  byId('keys-note').textContent = tableNote(view.node, listed.length, found.length);
  byId('more').hidden = found.length <= limit;
  COLUMNS.forEach(({field}, i) => byId('columns').children[i].setAttribute('aria-sort',
    field !== table.field ? 'none' : table.descending ? 'descending' : 'ascending'));
}

function setUpTable(view) {
  const sortBy = (field) => {
    table.descending = field === table.field ? !table.descending : field !== 'key';
    table.field = field;
    drawTable(view);
  };
  byId('columns').append(...COLUMNS.map(({field, title}) =>
    element('th', '', button('link', () => sortBy(field), title))));
  byId('trait').append(...overview.findings.filter(({trait}) => trait >= 0)
    .map(({title, trait}) => new Option(title, trait)));
  byId('search').addEventListener('input', () => drawTable(view));
  byId('trait').addEventListener('change', () => drawTable(view));
  byId('more').addEventListener('click', () => drawTable(view, table.limit + 200));
}
