// Where a worker process starts.
import { serve } from './engine/executors/serve.ts';
import { NODE_TYPES } from './nodes/index.ts';
import { profiled } from './nodes/jobs.ts';
import { type Bundle, usePlugins } from './plugins/index.ts';

serve((job) => {
  const types = usePlugins((job.plugins ?? []) as Bundle[], NODE_TYPES);
  return profiled(job, () => types[job.type].run(job));
});
