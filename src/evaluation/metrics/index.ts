import './scores.ts';
import './text.ts';

export { metrics, type Predictions, versioned } from './metric.ts';
