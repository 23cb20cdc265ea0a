import './masks.ts';
import './probes.ts';

export * from './evaluator.ts';
