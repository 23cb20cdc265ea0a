// What each model wrote for its first few samples, epoch by epoch.
import { range, unique } from '../../common/collections.ts';
import { counted } from '../../common/format.ts';
import { textOutputsOf, textsIn } from '../../runs/outputs.ts';
import type { View, ViewNode } from '../../runs/view.ts';
import { html, type Markup } from '../markup.ts';

const MOST = { nodes: 12, samples: 6, epochs: 8, characters: 500 };

/** Evenly spaced, with the first and the last. */
function spread<Item>(items: readonly Item[], most: number): Item[] {
  return unique(range(most).map((at) => items[Math.round((at * (items.length - 1)) / (most - 1))]));
}

function line(label: string, text: string | undefined, kind: 'given' | 'written'): Markup | undefined {
  if (text === undefined) return undefined;
  const characters = [...text];
  const [shown, rest] = [characters.slice(0, MOST.characters).join(''), characters.length - MOST.characters];
  const note = text === '' ? 'nothing' : rest > 0 && `… and ${counted(rest, 'more character')}`;
  return html`<dt>${label}</dt><dd class="${kind}" dir="auto">${shown}${note && html`<i class="muted">${note}</i>`}</dd>`;
}

/** A card for each sample of one output. */
function cards({ store }: View, node: ViewNode, name: string): Markup[] {
  const steps = spread(
    node.steps.filter(({ outputs }) => Object.hasOwn(outputs, name)),
    MOST.epochs,
  );
  const written = steps.map(({ outputs }) => textsIn(store, outputs[name].digest, MOST.samples));
  return (written.findLast(({ length }) => length > 0) ?? []).map(({ sample, prompt, wanted }) => {
    const lines = steps.map(({ epoch }, at) => {
      const text = written[at].find((each) => each.sample === sample)?.written;
      return line(epoch === undefined ? 'written' : `epoch ${epoch}`, text, 'written');
    });
    return html`<dl class="card">${line('prompt', prompt, 'given')}${lines}${line('wanted', wanted, 'given')}</dl>`;
  });
}

export function texts(view: View): Markup | undefined {
  const outputs = view.nodes
    .flatMap((node) => unique(node.steps.flatMap(textOutputsOf)).map((name) => ({ node, name })))
    .filter(({ node, name }) => name.endsWith('texts') || cards(view, node, name).length > 0);
  if (outputs.length === 0) return undefined;
  const groups = outputs.slice(0, MOST.nodes).map(({ node, name }) => {
    const shown = cards(view, node, name);
    const note = shown.length > 0 ? `the first ${counted(shown.length, 'sample')}` : 'no longer in the store';
    return html`<div class="series"><h3>${node.id}${name !== 'texts' && `.${name}`}</h3><span class="muted">${note}</span></div><div class="columns texts">${shown}</div>`;
  });
  const omitted = outputs.length - MOST.nodes;
  return html`${groups}${omitted > 0 && html`<p class="muted">Left out: ${counted(omitted, 'more output')}.</p>`}`;
}
