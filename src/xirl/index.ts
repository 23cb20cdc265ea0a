// XIRL (Zakka et al., 2021): learning how far along a task is, from videos with no labels.
// This folder is a plugin that ships with pipe. It imports only zod and what `pipe-ml` gives to any plugin.
import { eachFrame } from './each-frame.ts';
import { cycleConsistency, tau } from './evaluators/alignment.ts';
import { embeddings, nearest, reconstructions } from './evaluators/pictures.ts';
import { reward } from './evaluators/reward.ts';
import { goalClassifier, lifs, tcc, tcn, tcnCrossEntropy } from './losses.ts';
import {
  consecutive,
  lastAndRandoms,
  strided,
  uniform,
  uniformWithPositives,
  variableStrided,
} from './samplers.ts';

export const components = [
  eachFrame,
  ...[tcc, tcn, tcnCrossEntropy, lifs, goalClassifier],
  ...[uniform, strided, variableStrided, consecutive, lastAndRandoms, uniformWithPositives],
  ...[tau, cycleConsistency, reward, nearest, embeddings, reconstructions],
];

/** Keys hold each component's version, which starts at 1. When one's results change, list it here with the next. */
export const raisedVersions = new Map<object, number>([]);
