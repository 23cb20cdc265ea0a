// The overlays that test a shipped pipeline's claims over seeds. Running one takes minutes, so they are only loaded here.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import '../../src/api/bundled-plugins.ts';
import { nodesRead } from '../../src/expressions/evaluate.ts';
import { NODE_TYPES } from '../../src/nodes/index.ts';
import { loadPipeline } from '../../src/pipeline/load.ts';
import { loadPlugins } from '../../src/plugins/index.ts';
import { ROOT } from '../support/project.ts';

const OVERLAYS = [
  ['pretrain-seeds.yaml', 'pretrain.yaml'],
  ...['classy-vision', 'fairseq', 'segmentation', 'unbalanced', 'unival', 'xirl'].map((name) => [
    `${name}/seeds.yaml`,
    `${name}/pipeline.yaml`,
  ]),
];

/** A script writes that example's pictures. */
const UNPREPARED = { set: ['folder=scenes'], allowMissingFiles: true };

const load = (file) =>
  loadPipeline(join(ROOT, 'pipelines', file), NODE_TYPES, {
    loadPlugins,
    ...(file.startsWith('segmentation') && UNPREPARED),
  });

/** An expression's numbers and metrics, without the level that a p-value is compared with. */
function termsOf(expression) {
  if (expression.kind === 'number') return [expression.value];
  if (expression.kind === 'metric') {
    const { name, selector, epoch, member } = expression.reference;
    return [{ name, selector, epoch, member }];
  }
  const [first] = expression.operands;
  return first.operator === 'pValue' ? termsOf(first) : expression.operands.flatMap(termsOf);
}

const claimsOf = ({ claims }) => claims.map(({ says, expression }) => [says, termsOf(expression)]);

test.each(OVERLAYS)('%s has the claims and marks of %s, for several seeds', (overlay, base) => {
  const [tested, plain] = [load(overlay), load(base)];
  expect(claimsOf(tested)).toEqual(claimsOf(plain));
  for (const { says, expression } of tested.claims) {
    const seeds = new Set(nodesRead(expression, tested.copies).map(({ copy }) => copy.matrix.seed));
    expect(seeds.size, says).toBeGreaterThanOrEqual(3);
    expect(seeds, says).not.toContain(undefined);
  }
});
