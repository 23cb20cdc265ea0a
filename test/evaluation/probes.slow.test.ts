import { expect, onTestFinished, test } from 'vitest';
import { CLUSTER_DATA, clusters } from '../support/data.ts';
import { basics, inProcessProject } from '../support/in-process.ts';
import { DEFAULT_RUNTIME, runtimeNamed } from '../support/runtimes.ts';

test('downstreamEval takes a split of more than 131,072 samples in blocks', async () => {
  const runtime = await runtimeNamed(DEFAULT_RUNTIME);
  const { open } = runtime;
  const sizes = new Set();
  runtime.open = (variables, options) => {
    const session = open(variables, options);
    const run = (program, inputs) => {
      sizes.add((inputs.known ?? inputs.features ?? variables.features)?.shape[0] ?? 0);
      return session.run(program, inputs);
    };
    return { ...session, run };
  };
  onTestFinished(() => void Object.assign(runtime, { open }));
  const { data, net } = basics({ data: { ...CLUSTER_DATA, holdout: { valid: 50 } } });
  const evaluators = [{ type: 'linearProbe', steps: 20 }, 'knn'];
  const probe = { type: 'downstreamEval', model: 'net', data: 'data', evaluators };
  const report = await inProcessProject(clusters({ count: 132_000, noise: 0.5 })).run({ data, net, probe });
  expect(report.metrics('probe')).toEqual({ 'linearProbe.accuracy': 1, 'knn.accuracy': 1 });
  expect(Math.max(...sizes)).toBe(131_072);
});
