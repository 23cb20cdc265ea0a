import './probes.ts';
import '../videos/alignment.ts';
import '../videos/reward.ts';
import '../videos/pictures.ts';

export * from './evaluator.ts';
