// Where a worker process starts.
import { serve } from './engine/executors/serve.ts';
import { NODE_TYPES } from './nodes/index.ts';

serve(NODE_TYPES);
