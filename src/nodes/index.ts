import type { NodeTypes } from '../engine/node-type.ts';
import { buildModel } from './build-model/index.ts';
import { checkpoint } from './checkpoint/index.ts';
import { command } from './command/index.ts';
import { downstreamEval } from './downstream-eval/index.ts';
import { exportModel } from './export/index.ts';
import { freeze } from './freeze.ts';
import { loadData } from './load-data/index.ts';
import { mergeModels } from './merge-models.ts';
import { quantize } from './quantize.ts';
import { select } from './select.ts';
import { threshold } from './threshold.ts';
import { trainCommand } from './train-command/index.ts';
import { trainEpoch } from './train-epoch/index.ts';
import { validate } from './validate.ts';

const all = [
  loadData,
  buildModel,
  freeze,
  trainEpoch,
  validate,
  checkpoint,
  downstreamEval,
  select,
  threshold,
  mergeModels,
  quantize,
  exportModel,
  command,
  trainCommand,
];

export const NODE_TYPES: NodeTypes = Object.fromEntries(all.map((type) => [type.type, type]));
