// The commands of two READMEs, with overrides that make them tiny. A claim may be false at this size, but each is checked.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProject, ROOT } from '../support/project.ts';

/** Runs the command for one seed, and then again with `added` nodes. */
async function runTwice(command, sizes, added) {
  const [, , name] = command.split(' ');
  const project = createProject({
    'more.yaml': { extends: `pipelines/${name}/pipeline.yaml`, nodes: added },
  });
  cpSync(join(ROOT, 'pipelines', name), project.path(`pipelines/${name}`), { recursive: true });
  const words = command.replace('seed=1,2,3', 'seed=1').split(' ').slice(3);
  words.push('-j', '1', ...sizes.flatMap((size) => ['--set', size]));
  const reports = [
    await project.json('run', name, ...words),
    await project.json('run', 'more.yaml', ...words),
  ];
  for (const report of reports) {
    expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
    expect(new Set(report.claims.map(({ holds }) => typeof holds))).toEqual(new Set(['boolean']));
  }
  return reports;
}

const nodesRun = ({ ran }) => [...new Set(ran.map((id) => id.split(/[[@]/)[0]))];

test('classy-vision learns without labels, and a further evaluator trains nothing', async () => {
  const [first, second] = await runTwice(
    'pipe run classy-vision --sweep seed=1,2,3',
    ['unlabelled=768', 'pretrainEpochs=2', 'updates=2', 'few.limit={test: 100}', 'few.holdout.valid=200'],
    { nearest: { type: 'downstreamEval', model: 'simclr', data: 'few', evaluators: ['knn'] } },
  );
  const metricsOf = (id) => first.step(id).metrics;
  expect(metricsOf('simclr[seed=1]@2').loss).toBeLessThan(metricsOf('simclr[seed=1]@1').loss);
  const trainable = (way) =>
    [1, 2, 3].map((epoch) => metricsOf(`tune[seed=1,way=${way}]@${epoch}`).trainable);
  const [head, top, all] = trainable('progressive');
  expect([head < 0.01, top > 0.5 && top < 1, all]).toEqual([true, true, 1]);
  expect(trainable('frozen')).toEqual([head, head, head]);
  expect(readFileSync(first.step('picture[seed=1]').outputs.neighbours.path, 'latin1')).toMatch(/^.PNG/);
  expect(nodesRun(second)).toEqual(['nearest']);
});

test('orienternet learns from poses, and a further evaluator trains nothing', async () => {
  const [first, second] = await runTwice(
    'pipe run orienternet --sweep seed=1,2,3',
    ['views=1600', 'validViews=60', 'tracks=4', 'testYaws=16'],
    {
      lenient: {
        type: 'validate',
        model: 'train',
        data: 'views',
        metrics: { type: 'poseRecall', metres: [10] },
      },
    },
  );
  // A guess has a loss of ln(16 × 16 × 16), which is 8.3.
  expect(first.step('valid[seed=1]@4').metrics.loss).toBeLessThan(7.8);
  expect(
    readFileSync(first.step('picture[seed=1]').outputs.likelihood.path, 'utf8').match(/<image/g),
  ).toHaveLength(20);
  expect(nodesRun(second)).toEqual(['lenient']);
});
