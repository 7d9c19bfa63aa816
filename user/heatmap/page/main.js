// What is open, and the ways to change it.
/* global overview, byId, button, hideTip, drawTreemap, moveInTreemap, drawFindings, drawActivity,
   drawIdle, setUpTable, drawTable */

const view = {
  node: overview.tree,
  measure: 0,

  draw() {
    hideTip();
    drawTreemap(this);
    drawIdle(this);
    drawTable(this);
    [...byId('measures').children].forEach(
      (choice, i) => choice.setAttribute('aria-pressed', i === this.measure));
  },

  // The focus goes to the box that was just left, or else to the first.
  open(node) {
    const map = byId('map');
    const left = this.node;
    this.node = node;
    byId('search').value = '';
    byId('trait').value = '';
    this.draw();
    (map.querySelector(`[data-node="${left.id}"]`) || map.firstChild || map)
      .focus({preventScroll: true});
  },

  reveal(node) {
    this.open(node);
    byId('map-panel').scrollIntoView({block: 'nearest'});
  },

  list(trait) {
    this.node = overview.tree;
    this.search('', trait);
  },

  find(key) {
    this.search(key.key, '');
  },

  search(text, trait) {
    byId('search').value = text;
    byId('trait').value = trait;
    this.draw();
    byId('keys-panel').scrollIntoView();
    byId('search').focus({preventScroll: true});
  },
};

function onKey(event) {
  if (event.target.matches('input, select') || event.ctrlKey || event.metaKey) return;
  if (event.key === '/') {
    event.preventDefault();
    byId('search').focus();
  } else if (['Escape', 'Backspace'].includes(event.key) && view.node.parent) {
    view.open(view.node.parent);
  }
}

function setUpTheme() {
  const classes = document.documentElement.classList;
  const dark = matchMedia('(prefers-color-scheme: dark)');
  classes.toggle('dark', dark.matches);
  dark.addEventListener('change', () => classes.toggle('dark', dark.matches));
  byId('theme').addEventListener('click', () => classes.toggle('dark'));
}

document.title = `${overview.title} · keyheat heat map`;
byId('title').textContent = overview.title;
byId('subtitle').textContent = overview.subtitle;
byId('warning').textContent = overview.warning;
byId('warning').hidden = !overview.warning;
byId('measures').append(...overview.measures.map(({name}, i) => button('', () => {
  view.measure = i;
  view.draw();
}, name)));
byId('map').addEventListener('keydown', moveInTreemap);
document.addEventListener('keydown', onKey);
addEventListener('resize', () => drawTreemap(view));
setUpTheme();
setUpTable(view);
drawFindings(view);
drawActivity();
view.draw();
