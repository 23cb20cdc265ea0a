// The commands of pipelines/xirl/README.md, with a few words added that make them small.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { range } from '../../src/common/collections.ts';
import { png } from '../../src/data/formats/png.ts';
import { createProject, ROOT } from '../support/project.ts';

const METHODS = ['classifier', 'lifs', 'tcc', 'tcn'];

/** A claim may be false at this size, but every step must succeed. */
async function follow(project, command, ...more) {
  cpSync(join(ROOT, 'pipelines/xirl'), project.path('pipelines/xirl'), { recursive: true });
  const words = command.replaceAll('$PWD', project.folder).replaceAll('"', '').split(' ').slice(1);
  const report = await project.json(
    ...words,
    ...more.flatMap((setting) => ['--set', setting]),
    '--store',
    'store',
  );
  expect(report.status, report.stderr).toBeLessThan(2);
  expect([...report.having('failed'), ...report.having('skipped')], report.stderr).toEqual([]);
  return report;
}

test('TCC aligns an unseen embodiment, and adding an evaluator trains nothing', async () => {
  const project = createProject();
  const command = 'pipe run xirl/pipeline.yaml';
  const tiny = [
    'videos=12',
    'updates=120',
    'evaluateEvery=120',
    'everyone.perClass={train: 2, valid: 2, test: 3}',
  ];
  const first = await follow(project, command, ...tiny);
  expect(first.claims.map(({ holds }) => typeof holds)).toEqual(Array(3).fill('boolean'));
  const tauOf = (id) => first.step(id).metrics['across.tau'];
  expect(tauOf('test[method=tcc]')).toBeGreaterThan(tauOf('control') + 0.3);
  const { outputs } = first.step('test[method=tcc]');
  expect(readFileSync(outputs['nearestFrames.frames'].path, 'latin1')).toMatch(/^.PNG/);
  expect(readFileSync(outputs['reward.curves'].path, 'utf8')).toMatch(/^<svg/);

  const second = await follow(
    project,
    'pipe run xirl/pipeline.yaml --set "redrawn.evaluators=[reconstructions,kendallsTau]"',
    ...tiny,
  );
  expect(second.ran).toEqual(['redrawn']);
  expect(second.step('redrawn').metrics).toHaveProperty(['kendallsTau.tau']);
});

test("the full-size overlay reads XIRL's layout into a ResNet-18, and every method takes a step", async () => {
  const frameOf = (seed) =>
    png({ shape: [8, 8, 3], dtype: 'uint8', values: Uint8Array.from(range(192), (at) => (at * seed) % 251) });
  const videos = ['train', 'valid'].flatMap((split) =>
    ['gripper', 'longstick', 'mediumstick', 'shortstick'].flatMap((name) =>
      [9, 10].map((video) => `xmagical/${split}/${name}/${video}`),
    ),
  );
  const files = videos.flatMap((folder, video) =>
    range(11).map((frame) => [`${folder}/${frame}.png`, frameOf(11 * video + frame + 1)]),
  );
  // Weights of the shapes and names of torchvision's, whose `fc` the overlay resets.
  const nodes = {
    pictures: { type: 'loadData', format: 'images', splits: { train: 'xmagical/train' } },
    net: { type: 'buildModel', data: 'pictures', arch: { type: 'resnet', depth: 18 } },
  };
  const project = createProject({ ...Object.fromEntries(files), 'pipeline.yaml': { nodes } });
  const { digest } = (await project.run()).step('net').outputs.weights;
  expect((await project.pipe('get', digest, '--to', 'resnet18.safetensors')).status).toBe(0);

  const command =
    'pipe run xirl/paper.yaml --set root="$PWD/xmagical" --set weights="$PWD/resnet18.safetensors"';
  const planned = await follow(project, command.replace('run', 'status'));
  expect(planned.having('stale')).toContain('demos');

  const small = ['size=16', 'updates=1', 'demos.format.frames=10', 'monitor.untrained=false'];
  const report = await follow(project, `${command} pretrain test[method=tcc]`, ...small);
  expect(report.step('demos').metrics).toEqual({ 'train.count': 6 });
  expect(report.step('encoder[method=tcc]').metrics.parameters).toBe(11_176_512 + 512 * 32 + 32);
  expect(METHODS.map((method) => report.step(`pretrain[method=${method}]@1`).metrics.updates)).toEqual([
    1, 1, 1, 1,
  ]);
  expect(report.step('test[method=tcc]').metrics).toHaveProperty(['across.tau']);
});
