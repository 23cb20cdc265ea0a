// What a node holds that stands for a model of a past run. It is plain data, so that a cluster's job can be given it.
import type { Ending } from '../expressions/axes.ts';
import type { Provenance, Result } from './store/records.ts';

/** A step's result as a run's record has it. The store may have lost the step's own record, or replaced it. */
export interface RecordedStep extends Result {
  /** In that run. */
  id: string;
  epoch?: number;
  key: string;
  made: Provenance;
}

export interface RecordedData {
  key?: string;
  /** The digests of the files that it read. */
  files: string[];
  /** By the path of an option: the data node that it names. */
  links: Record<string, string>;
}

export interface RecordedModel {
  /** The id of the run. */
  run: string;
  /** The name of its node there. */
  name: string;
  steps: RecordedStep[];
  /** The step after those, if the trial ended there. */
  end?: { id: string; epoch?: number; status: Ending };
  /** The splits that it, or a model that it descends from, was trained on. */
  learned: { stage: string; data: string; split: string }[];
  /** By id: the data nodes that those come from. */
  data: Record<string, RecordedData>;
}
