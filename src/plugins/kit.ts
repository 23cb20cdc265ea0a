// What a plugin can import from pipe-ml. All of it is a promise to later releases, so it is kept small.
export * as z from 'zod';
export type { Prediction } from '../evaluation/inference/predictions.ts';
export type { Model, PredictOptions } from '../evaluation/inference/trained-model.ts';
export { fromLayers } from '../models/tfjs/architecture.ts';
export { defineNode } from '../nodes/define.ts';
export type { Dataset } from '../nodes/definition.ts';
export { link } from '../nodes/definition.ts';
export type { NewSample } from '../nodes/load-data/samples.ts';
export type { SweepRow } from '../nodes/shared/gather.ts';
export * from './component-kit.ts';
export { defineListener } from './define.ts';
export { declareInputs } from './reads/watch.ts';
