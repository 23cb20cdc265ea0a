import './scores.ts';
import './correlations.ts';
import './ranking.ts';
import './entities.ts';
import './last-word.ts';
import './overlap.ts';
import './text.ts';

export { metrics, type Predictions, versioned } from './metric.ts';
