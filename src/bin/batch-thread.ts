// Where a thread starts that prepares a worker's training batches.
import '../api/bundled-plugins.ts';
import { openInThread } from '../nodes/train-epoch/threads.ts';
import { serveBatches } from '../training/micro-batches.ts';

serveBatches(openInThread);
