// What each model wrote for its first few samples, epoch by epoch.
import { range, unique } from '../../common/collections.ts';
import { counted } from '../../common/format.ts';
import { textOutputsOf, textsIn } from '../../runs/outputs.ts';
import type { View, ViewNode } from '../../runs/view.ts';

const MOST = { nodes: 12, samples: 6, epochs: 8, characters: 500 };

export interface TextLine {
  label: string;
  kind: 'given' | 'written';
  text: string;
  note?: string;
}

export interface Texts {
  /** A sample is a list of lines. */
  groups: { name: string; samples: TextLine[][] }[];
  leftOut: number;
}

/** Evenly spaced, with the first and the last. */
function spread<Item>(items: readonly Item[], most: number): Item[] {
  return unique(range(most).map((at) => items[Math.round((at * (items.length - 1)) / (most - 1))]));
}

function line(label: string, text: string | undefined, kind: TextLine['kind']): TextLine[] {
  if (text === undefined) return [];
  const characters = [...text];
  const rest = characters.length - MOST.characters;
  const note = text === '' ? 'nothing' : rest > 0 ? `… and ${counted(rest, 'more character')}` : undefined;
  return [{ label, kind, text: characters.slice(0, MOST.characters).join(''), note }];
}

function samplesOf({ store }: View, node: ViewNode, name: string): TextLine[][] {
  const steps = spread(
    node.steps.filter(({ outputs }) => Object.hasOwn(outputs, name)),
    MOST.epochs,
  );
  const written = steps.map(({ outputs }) => textsIn(store, outputs[name].digest, MOST.samples));
  return (written.findLast(({ length }) => length > 0) ?? []).map(({ sample, prompt, wanted }) => {
    const lines = steps.flatMap(({ epoch }, at) => {
      const text = written[at].find((each) => each.sample === sample)?.written;
      return line(epoch === undefined ? 'written' : `epoch ${epoch}`, text, 'written');
    });
    return [...line('prompt', prompt, 'given'), ...lines, ...line('wanted', wanted, 'given')];
  });
}

export function textsOf(view: View): Texts | undefined {
  const outputs = view.nodes
    .filter(({ type }) => type === 'validate')
    .flatMap((node) => unique(node.steps.flatMap(textOutputsOf)).map((name) => ({ node, name })));
  if (outputs.length === 0) return undefined;
  const groups = outputs.slice(0, MOST.nodes).map(({ node, name }) => ({
    name: name === 'texts' ? node.id : `${node.id}.${name}`,
    samples: samplesOf(view, node, name),
  }));
  return { groups, leftOut: outputs.length - groups.length };
}
