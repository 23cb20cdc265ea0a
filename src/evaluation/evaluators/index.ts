import './probes.ts';

export * from './evaluator.ts';
