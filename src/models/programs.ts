// Each step loads its model anew. Programs are cached across steps, so that they need not be traced again.
import { LRUCache } from 'lru-cache';
import { remember } from '../common/collections.ts';
import { hashOf } from '../common/identity.ts';
import type { Program } from '../compute/program.ts';
import type { Network } from './network.ts';

const programs = new LRUCache<string, Program>({ max: 64 });

const names = new WeakMap<Network, string>();

/** Equal for networks that compute the same. */
export function networkName(network: Network): string {
  return remember(names, network, () => hashOf({ ...network.definition, objectives: undefined }));
}

/**
 * `purpose` is plain data that holds everything that the program depends on, besides the network.
 * Make the program where no session or weights are in scope, or its closure may keep them in memory.
 */
export function sharedProgram(network: Network, purpose: unknown, make: () => Program): Program {
  const name = hashOf([networkName(network), purpose]);
  const program = programs.get(name) ?? make();
  programs.set(name, program);
  return program;
}
