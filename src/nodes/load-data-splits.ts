// How a running step gets at a split that loadData stored.
import { decodeSplit, type Split } from '../data/splits.ts';
import type { Job } from '../engine/job.ts';

export function readSplit(job: Job, input: string): Split {
  return decodeSplit(job.read(input));
}
