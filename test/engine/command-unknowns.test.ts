// Parts of a command that are known only when it runs, and so can name no input.
import { expect, test } from 'vitest';
import { clusters } from '../support/data.ts';
import { run, training } from '../support/engine.ts';
import { createProject } from '../support/project.ts';

test('an upstream output in a variable, and an unset variable in place of a module or a folder', async () => {
  const nodes = {
    inEnv: { type: 'command', run: 'test -s "$WEIGHTS"', env: { WEIGHTS: '${nodes.net.weights}' } },
    asModule: { type: 'command', run: 'true -m "$NOT_SET"' },
    inSearchPath: { type: 'command', run: 'true PYTHONPATH=$NOT_SET/../lib -m tool' },
  };
  const report = await run(createProject({ ...clusters(), 'pipeline.yaml': training(nodes) }));
  expect(report.ran).toEqual(expect.arrayContaining(Object.keys(nodes)));
});
