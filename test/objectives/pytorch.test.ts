import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { createProject, ROOT } from '../support/project.ts';
import { expectAsInPyTorch, PIPELINE } from './support.ts';

test('distillation, BYOL, the VAE and the GAN follow PyTorch for 20 updates', async () => {
  expectAsInPyTorch(await createProject().json('run', PIPELINE, '--store', 'store', '--jobs', '1'));
});

test.each([
  ['src/objectives/distillation.ts', ['zod', '../plugins/component-kit.ts']],
  ['src/objectives/reconstruction.ts', ['zod', '../plugins/component-kit.ts']],
  ...['byol', 'vae', 'gan', 'diffusion'].map((name) => [`pipelines/objectives/${name}.ts`, ['pipe-ml']]),
])('%s takes at most 80 lines, and only public exports', (file, imports) => {
  const text = readFileSync(join(ROOT, file), 'utf8');
  expect(text.trimEnd().split('\n').length).toBeLessThanOrEqual(80);
  expect([...text.matchAll(/from '(.+)'/g)].map(([, path]) => path)).toEqual(imports);
});
