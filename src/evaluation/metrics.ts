import './metrics-scores.ts';
import './metrics-text.ts';

export { metrics, type Predictions, versioned } from './metric.ts';
