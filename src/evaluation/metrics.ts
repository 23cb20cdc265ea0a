import './metrics-scores.ts';
import './metrics-text.ts';

export { metrics, type Predictions } from './metric.ts';
