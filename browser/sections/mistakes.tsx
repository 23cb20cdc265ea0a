// What a model gets wrong: which classes it confuses, how far off its numbers are, and its worst samples.
import { unique } from '../../src/common/collections.ts';
import { counted } from '../../src/common/format.ts';
import type { AllMistakes, Scored } from '../../src/report/content/mistakes.ts';
import { useSetting } from '../address.ts';
import { Bar, Choice, Menu } from '../controls.tsx';
import { Classes } from '../mistakes/classes.tsx';
import { Confusion } from '../mistakes/confusion.tsx';
import { Examples } from '../mistakes/examples.tsx';
import { Predicted } from '../mistakes/predicted.tsx';

/** Narrows `all` down by one field. What the address asks for may not be among them. */
function useNarrowed(field: 'node' | 'copy' | 'epoch' | 'split', all: readonly Scored[]) {
  const options = unique(all.map((scored) => scored[field]));
  const [wanted, onChange] = useSetting(`mistakes.${field}`);
  const value = options.includes(wanted) ? wanted : options[0];
  const rest = all.filter((scored) => scored[field] === value);
  return { rest, hasChoice: options.length > 1, control: { label: field, options, value, onChange } };
}

export function Mistakes({ mistakes: { scored: all, inputs, nodesLeftOut } }: { mistakes: AllMistakes }) {
  const node = useNarrowed('node', all);
  const copy = useNarrowed('copy', node.rest);
  const epoch = useNarrowed('epoch', copy.rest);
  const split = useNarrowed('split', epoch.rest);
  const [scored] = split.rest;
  const { confusion, classes, classCount = 0, points = [], worst, copiesLeftOut } = scored;
  const notes = [
    ...[copy, epoch].map(({ hasChoice, control }) => !hasChoice && control.value),
    `${counted(scored.samples, 'sample')} of ${scored.split}`,
    copiesLeftOut > 0 && `without ${counted(copiesLeftOut, 'more copy', 'more copies')}`,
    nodesLeftOut > 0 && `without ${counted(nodesLeftOut, 'more node')}`,
  ];
  return (
    <div class="panel mistakes">
      <Bar title={node.hasChoice ? undefined : scored.node}>
        {[node, copy].map(({ hasChoice, control }) => hasChoice && <Menu {...control} />)}
        {[epoch, split].map(({ hasChoice, control }) => hasChoice && <Choice {...control} />)}
        <span class="muted">{notes.filter(Boolean).join(' · ')}</span>
      </Bar>
      <div class="columns">
        {confusion && <Confusion confusion={confusion} classCount={classCount} />}
        {classes && <Classes scored={scored} />}
        {points.map((own, at) => (
          <Predicted
            id={`predicted.${scored.node}.${at}`}
            output={points.length > 1 ? at : undefined}
            points={own}
            samples={scored.samples}
          />
        ))}
      </div>
      {worst.length > 0 && <Examples worst={worst} inputs={inputs} />}
    </div>
  );
}
