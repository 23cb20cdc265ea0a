// The public API: what a plugin can import, and what a program needs to run pipelines and use their models.
export type { PipelineEvent } from './library/events.ts';
export type { ModelOptions } from './library/model.ts';
export { loadModel } from './library/model.ts';
export type {
  Pipeline,
  PipelineDefinition,
  PipelineOptions,
  RunOptions,
} from './library/pipeline.ts';
export { definePipeline, loadPipeline } from './library/pipeline.ts';
export type { RunReport, StepReport } from './library/report.ts';
export * from './plugins/kit.ts';
