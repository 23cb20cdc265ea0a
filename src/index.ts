// The public API: what a plugin can import, and what a program needs to run pipelines and use their models.
export type { PipelineEvent } from './api/events.ts';
export type { ModelOptions } from './api/model.ts';
export { loadModel } from './api/model.ts';
export type {
  Pipeline,
  PipelineDefinition,
  PipelineOptions,
  RunOptions,
} from './api/pipeline.ts';
export { definePipeline, loadPipeline } from './api/pipeline.ts';
export type { RunReport, StepReport } from './api/report.ts';
export * from './plugins/kit.ts';
