// Where a worker process starts. With an argument, it is one of the ranks of an MPI launch.
import '../api/bundled-plugins.ts';
import { serve } from '../engine/executors/local/serve.ts';
import type { RunningStep } from '../engine/running-step.ts';
import type { Result } from '../engine/store/records.ts';
import { NODE_TYPES } from '../nodes/index.ts';
import { profiled } from '../nodes/shared/running.ts';
import type { Bundle } from '../plugins/index.ts';

async function run(step: RunningStep): Promise<Partial<Result>> {
  const bundles = step.plugins as Bundle[] | undefined;
  if (!bundles?.length) return profiled(step, () => NODE_TYPES[step.type].run(step));
  const { usePlugins, watchStep } = await import('../plugins/index.ts');
  const types = usePlugins(bundles, NODE_TYPES);
  return watchStep(step, () => profiled(step, () => types[step.type].run(step)));
}

const [rankSetup] = process.argv.slice(2);
if (rankSetup === undefined) serve(run);
else {
  const { serveAsRank } = await import('../engine/executors/mpi/serve.ts');
  serveAsRank(JSON.parse(Buffer.from(rankSetup, 'base64').toString()), run);
}
