// The findings, prefixes over time, and memory by idle time.
/* global overview, nodes, count, size, duration, percent, bandOf, byId, element, button, withTip,
   paintOf, drawLegend */
/* exported drawFindings, drawActivity, drawIdle */

function findingItem({label, value, node}, view) {
  const name = node === undefined ? element('span', 'name cut', label)
    : button('link name cut', () => view.reveal(nodes.get(node)), label);
  name.title = label;
  return element('li', '', name, element('span', 'faint', value));
}

function drawFindings(view) {
  byId('findings').replaceChildren(...overview.findings.map((finding) => {
    const {title, found, trait} = finding;
    const listable = found && trait >= 0;
    return element('article', found ? 'finding' : 'finding none',
      element('h3', '', listable ? button('link', () => view.list(trait), `${title} ›`) : title),
      element('p', 'figure', found ? finding.figure : 'None'),
      element('p', 'faint', found ? finding.detail : ''),
      element('ul', '', ...finding.items.map((item) => findingItem(item, view))),
      found ? element('p', 'faint advice', finding.advice) : '');
  }));
}

const perSecond = (rate) => `≈ ${rate > 0 && rate < 10 ? rate.toPrecision(2) : count(rate)}/s`;

function activityStrip(label, kind, rates) {
  const {bands, step_ms: step} = overview.activity;
  const canvas = Object.assign(element('canvas'), {width: rates.length, height: 1});
  const pen = canvas.getContext('2d');
  rates.forEach((rate, i) => {
    pen.fillStyle = rate > 0 ? bandOf(bands, rate).color : 'transparent';
    pen.fillRect(i, 0, 1, 1);
  });
  const mean = rates.reduce((sum, rate) => sum + rate, 0) / rates.length;
  const summary = `mean ${perSecond(mean)}, peak ${perSecond(Math.max(...rates))}`;
  canvas.setAttribute('role', 'img');
  canvas.setAttribute('aria-label', `${kind} of ${label}: ${summary}`);
  canvas.summary = `${kind}: ${summary}`;
  return withTip(canvas, (event) => {
    const share = Math.max(0, event.offsetX) / canvas.clientWidth;
    const at = Math.min(rates.length - 1, Math.floor(share * rates.length));
    return [label, `${kind} ${duration((rates.length - at) * step)} ago: ${perSecond(rates[at])}`,
      summary];
  });
}

function activityRow({label, rates}) {
  const strips = overview.activity.kinds.map((kind, i) => activityStrip(label, kind, rates[i]));
  const name = Object.assign(element('span', 'name cut', label), {tabIndex: 0});
  return [withTip(name, () => [label, ...strips.map((strip) => strip.summary)]), ...strips];
}

function drawActivity() {
  const {kinds, rows, bands, span, step_ms: step} = overview.activity;
  byId('activity-note').textContent = !rows.length ? 'No traffic has been seen yet.'
    : `Steps of ${duration(step)}${overview.filtered ? '; the whole server, not the filter' : ''}.`;
  if (!rows.length) return;
  const axis = () =>
    element('div', 'axis faint', element('span', '', `${span} ago`), element('span', '', 'now'));
  byId('activity').replaceChildren(element('span'), ...kinds.map((kind) => element('h3', '', kind)),
    ...rows.flatMap(activityRow), element('span'), ...kinds.map(axis));
  drawLegend(byId('activity-legend'), bands, 'events a second (estimated from a sample)');
}

function drawIdle({node}) {
  const measure = overview.measures.findIndex(({column}) => column === 'idle_ms');
  const bytes = node.bands[measure];
  byId('idle-note').textContent = node.label;
  byId('idle').replaceChildren(...overview.measures[measure].bands.flatMap((band, i) => {
    const {label} = band;
    const bar = element('div');
    bar.style.background = paintOf(band);
    bar.style.width = `${100 * bytes[i] / Math.max(...bytes, 1)}%`;
    const track = withTip(element('div', 'track', bar),
      () => [label, `${size(bytes[i])}, ${percent(bytes[i], node.bytes)} of ${node.label}`]);
    return [element('span', '', label), track, element('span', 'faint', size(bytes[i]))];
  }));
}
