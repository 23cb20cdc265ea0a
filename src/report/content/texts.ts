// What each model wrote for its first few samples, epoch by epoch.
import { sum, unique } from '../../common/collections.ts';
import { counted } from '../../common/format.ts';
import { textOutputsOf, textsIn } from '../../runs/outputs.ts';
import type { View, ViewNode } from '../../runs/view.ts';
import { shownNodes, spread } from './shown.ts';

const MOST = { groups: 24, copies: 6, samples: 6, epochs: 8, characters: 500 };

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
  const outputsOf = ({ steps }: ViewNode): string[] => unique(steps.flatMap(textOutputsOf));
  const nodes = shownNodes(view, (node) => outputsOf(node).length > 0, MOST.copies);
  const all = nodes.flatMap(({ copies }) =>
    copies.flatMap(({ node }) =>
      outputsOf(node).flatMap((name) => {
        const samples = samplesOf(view, node, name);
        // A plugin's JSON Lines may hold anything, so only the metric's are missed.
        if (samples.length === 0 && !name.endsWith('texts')) return [];
        return { name: name === 'texts' ? node.id : `${node.id}.${name}`, samples };
      }),
    ),
  );
  const groups = all.slice(0, MOST.groups);
  const leftOut = all.length - groups.length + sum(nodes.map((node) => node.leftOut));
  return groups.length > 0 ? { groups, leftOut } : undefined;
}
