// The samples that a model got most wrong.
import { counted, grouped } from '../../src/common/format.ts';
import type { Thumbnail } from '../../src/evaluation/showing/thumbnails.ts';
import type { AllMistakes, Scored } from '../../src/report/content/mistakes.ts';
import { percent } from './percent.ts';

type Example = Scored['worst'][number];

function Part({ part, sample }: { part: Thumbnail; sample: number }) {
  if (part.kind === 'picture') return <img alt={`sample ${sample}`} src={part.source} />;
  if (part.kind === 'text') return <p dir="auto">{part.text}</p>;
  return (
    <dl class="facts">
      {part.cells.map(([column, cell]) => (
        <>
          <dt>{column}</dt>
          <dd dir="auto">{cell || <i class="muted">missing</i>}</dd>
        </>
      ))}
      {part.leftOut > 0 && <dt>and {counted(part.leftOut, 'more column')}</dt>}
    </dl>
  );
}

function Card({ example, parts = [] }: { example: Example; parts?: Thumbnail[] }) {
  const { sample, wanted, predicted, probability, wrong } = example;
  return (
    <li>
      {parts.map((part) => (
        <Part part={part} sample={sample} />
      ))}
      <dl class="facts verdict">
        {wrong && (
          <>
            <dt>wrong</dt>
            <dd>
              {grouped(wrong[0])} of {grouped(wrong[1])}, mostly:
            </dd>
          </>
        )}
        <dt>true</dt>
        <dd dir="auto">{wanted}</dd>
        <dt>predicted</dt>
        <dd>
          <bdi class="mistaken">{predicted}</bdi>{' '}
          {probability !== undefined && <span class="muted">({percent(probability)})</span>}
        </dd>
        <dt>sample</dt>
        <dd class="muted">{sample}</dd>
      </dl>
    </li>
  );
}

export function Examples({ worst, inputs }: { worst: readonly Example[]; inputs: AllMistakes['inputs'] }) {
  const all = worst.map(({ input }) => (input === undefined ? undefined : inputs[input]));
  const hasWords = all.some((parts) => parts?.some(({ kind }) => kind !== 'picture'));
  return (
    <figure class="card" aria-label="worst samples">
      <figcaption>worst samples</figcaption>
      <ol class={hasWords ? 'examples worded' : 'examples'}>
        {worst.map((example, at) => (
          <Card key={example.sample} example={example} parts={all[at]} />
        ))}
      </ol>
      {all.includes(undefined) && (
        <p class="foot">
          Some inputs are left out. The store no longer has their data, or they would make this page too
          large.
        </p>
      )}
    </figure>
  );
}
