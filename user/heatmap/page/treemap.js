// The treemap. A box's area is its bytes, and it is striped by how those bytes divide by heat.
/* global overview, nodes, keysUnder, count, size, duration, percent, plural, bandOf, byId, element,
   button, withTip, paintOf, drawLegend */
/* exported drawTreemap, moveInTreemap */

const GAP = 3;
const CAPTION = 22;
const LETTER = 7.6;
const MOST_SMALL = 12;
const ALL_KEY_BOXES = 500;
const MOST_KEY_BOXES = 120;

// The squarified layout. `items` are sorted by bytes, largest first.
function squarify(items, {x, y, width, height}) {
  const weights = items.map((item) => Math.max(item.bytes, 1));
  const boxes = [];
  let left = weights.reduce((sum, weight) => sum + weight, 0);
  for (let start = 0, end; start < weights.length; start = end) {
    const upright = width >= height;
    const side = upright ? height : width;
    const scale = width * height / left;
    const worst = (row, smallest) => {
      const square = (row * scale / side) ** 2;
      return Math.max(weights[start] * scale / square, square / (smallest * scale));
    };
    let row = weights[start];
    for (end = start + 1; end < weights.length; row += weights[end++]) {
      if (worst(row + weights[end], weights[end]) > worst(row, weights[end - 1])) break;
    }
    const depth = row * scale / side;
    let along = 0;
    for (const weight of weights.slice(start, end)) {
      const length = side * weight / row;
      boxes.push(upright ? {x, y: y + along, width: depth, height: length}
        : {x: x + along, y, width: length, height: depth});
      along += length;
    }
    if (upright) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
    left -= row;
  }
  return boxes.map((box) => ({...box, width: box.width - Math.min(GAP, box.width / 4),
    height: box.height - Math.min(GAP, box.height / 4)}));
}

// Bands with their bytes, hottest first and the unknown last.
function sharesOf(node, measure) {
  const {bands, column} = overview.measures[measure];
  const shares = bands.map((band, i) => ({...band, bytes: node.bands[measure][i]}));
  const unknown = shares.pop();
  return [...(column === 'idle_ms' ? shares : shares.reverse()), unknown].filter((s) => s.bytes);
}

function stripes(shares, box) {
  return element('span', box.width > 60 ? 'stripes wide' : 'stripes', ...shares.map((share) => {
    const stripe = element('span');
    stripe.style.background = paintOf(share);
    stripe.style.flex = `${share.bytes} 0 0`;
    return stripe;
  }));
}

function boxElement(box, label, bytes, action) {
  const made = button('box', action);
  Object.assign(made.style, {left: `${box.x}px`, top: `${box.y}px`, width: `${box.width}px`,
    height: `${box.height}px`});
  made.setAttribute('aria-label', `${label}, ${size(bytes)}`);
  made.tabIndex = -1;
  if (box.width >= 44 && box.height >= CAPTION + 10) {
    const roomy = box.width > label.length * LETTER + 80;
    made.append(element('span', 'caption', element('span', 'name cut', label),
      roomy ? element('span', 'faint', size(bytes)) : ''));
  }
  return made;
}

function nodeLines(node) {
  const share = percent(node.bytes, overview.tree.bytes);
  return [node.label, `${size(node.bytes)} (${share}) in ${plural(node.keys, 'key')}`,
    `≈ ${plural(node.reads, 'read')}, ≈ ${plural(node.writes, 'write')}`,
    `${percent(node.traits[0][1], node.bytes)} of bytes never read`,
    `${percent(node.with_ttl, node.keys)} of keys have a TTL`];
}

function keyLines(key) {
  return [key.key, `${size(key.bytes)} in db ${key.db}`,
    key.reads === null ? 'Not seen since attaching'
      : `≈ ${plural(key.reads, 'read')}, ≈ ${plural(key.writes, 'write')}`,
    key.idle_ms === null ? '' : `Idle for ${duration(key.idle_ms)}`,
    key.ttl_ms === null ? 'No TTL' : `Expires in ${duration(key.ttl_ms)}`];
}

function prefixBoxes(parent, space, view) {
  return squarify(parent.children, space).flatMap((box, i) => {
    const node = parent.children[i];
    const made = withTip(boxElement(box, node.label, node.bytes, () => view.open(node)),
      () => nodeLines(node));
    made.dataset.node = node.id;
    if (!node.children.length || box.width < 120 || box.height < 4 * CAPTION) {
      made.append(stripes(sharesOf(node, view.measure), box));
      return [made];
    }
    made.classList.add('group');
    return [made, ...prefixBoxes(node, {x: box.x + GAP, y: box.y + CAPTION,
      width: box.width - GAP, height: box.height - CAPTION}, view)];
  });
}

// Half the boxes go to the largest keys and half to the most read, if not all fit.
function keysToDraw(node) {
  const listed = keysUnder(node).sort((a, b) => b.bytes - a.bytes);
  if (node.keys <= ALL_KEY_BOXES) return listed;
  const rest = listed.splice(MOST_KEY_BOXES / 2).sort((a, b) => b.reads - a.reads);
  return [...listed, ...rest.slice(0, MOST_KEY_BOXES / 2).sort((a, b) => b.bytes - a.bytes)];
}

// What the stars of its prefix stand for.
function idOf({key, leaf}) {
  const fixed = leaf.label.split('*');
  const [head, tail] = [fixed[0], fixed.pop()];
  const fits = key.startsWith(head) && key.endsWith(tail);
  return fits && key.slice(head.length, key.length - tail.length) || key;
}

function keyBoxes(shown, space, view) {
  const {bands, column} = overview.measures[view.measure];
  return squarify(shown, space).map((box, i) => {
    const key = shown[i];
    const label = box.width < key.key.length * LETTER + 12 ? idOf(key) : key.key;
    const made = boxElement(box, label, key.bytes, () => view.find(key));
    made.setAttribute('aria-label', `${key.key}, ${size(key.bytes)}`);
    made.append(stripes([{...bandOf(bands, key[column]), bytes: 1}], box));
    return withTip(made, () => keyLines(key));
  });
}

function mapNote(node, shown) {
  const whole = `${size(node.bytes)} in ${plural(node.keys, 'key')}.`;
  if (!node.keys) return 'There are no keys to show.';
  if (!shown) return `${whole} Area is bytes; colour shows how those bytes divide by heat.`;
  if (shown.length === node.keys) return `${whole} Each box is a key; area is bytes.`;
  const bytes = shown.reduce((sum, key) => sum + key.bytes, 0);
  return `${whole} Only ${count(shown.length)} of them are drawn, the largest and the most read: ` +
    `${percent(bytes, node.bytes)} of the bytes.`;
}

// A prefix can be hot and tiny, so those whose box has no room for a label get a link.
function drawSmall(view) {
  const small = [...byId('map').querySelectorAll('[data-node]')]
    .filter((box) => !box.querySelector('.caption')).map((box) => nodes.get(+box.dataset.node))
    .sort((a, b) => b.reads - a.reads);
  const links = small.slice(0, MOST_SMALL).map((node) =>
    withTip(button('link name', () => view.open(node), node.label), () => nodeLines(node)));
  byId('small').hidden = !small.length;
  byId('small').replaceChildren('Too small to label:', ...links,
    element('span', '', small.length > MOST_SMALL ? `and ${small.length - MOST_SMALL} more` : ''));
}

function drawTrail(view) {
  const steps = [];
  for (let node = view.node; node; node = node.parent) {
    const step = button(node.parent ? 'link name' : 'link', () => view.open(node), node.label);
    if (node === view.node) step.setAttribute('aria-current', 'location');
    steps.unshift(...(node.parent ? [element('span', '', '›'), step] : [step]));
  }
  byId('trail').replaceChildren(...steps);
}

function drawTreemap(view) {
  const map = byId('map');
  const space = {x: 0, y: 0, width: map.clientWidth, height: map.clientHeight};
  const shown = view.node.children.length ? null : keysToDraw(view.node);
  const {bands, unit} = overview.measures[view.measure];
  map.replaceChildren(
    ...(shown ? keyBoxes(shown, space, view) : prefixBoxes(view.node, space, view)));
  // The map is one stop for the Tab key; the arrows move within it.
  if (map.firstChild) map.firstChild.tabIndex = 0;
  byId('map-note').textContent = mapNote(view.node, shown);
  drawLegend(byId('map-legend'), bands, unit);
  drawSmall(view);
  drawTrail(view);
}

function moveInTreemap(event) {
  const forward = {ArrowRight: true, ArrowDown: true, ArrowLeft: false, ArrowUp: false}[event.key];
  if (forward === undefined) return;
  const next = forward ? event.target.nextSibling : event.target.previousSibling;
  event.preventDefault();
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
