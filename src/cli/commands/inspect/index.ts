export { diff } from './diff.ts';
export { graph } from './graph.ts';
export { metrics } from './metrics.ts';
export { mlflow } from './mlflow.ts';
export { report } from './report.ts';
export { runs } from './runs.ts';
