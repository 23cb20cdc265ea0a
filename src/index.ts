// The public API: what a plugin can import, and what a program needs to run pipelines and use their models.
import './api/bundled-plugins.ts';

export type { EvaluationReport } from './api/evaluate.ts';
export type { ModelOptions } from './api/model.ts';
export { loadModel } from './api/model.ts';
export type { EvaluateOptions, RerunOptions } from './api/past-runs.ts';
export { evaluateRuns, rerun } from './api/past-runs.ts';
export type {
  Pipeline,
  PipelineDefinition,
  PipelineOptions,
  RunOptions,
} from './api/pipeline.ts';
export { definePipeline, loadPipeline } from './api/pipeline.ts';
export * from './plugins/kit.ts';
export type { PipelineEvent, RunReport, StepReport } from './plugins/run-report.ts';
