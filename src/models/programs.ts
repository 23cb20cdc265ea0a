// Each step reads its model anew. This hands it the programs of the steps before, so that their traces need not be made again.
import { hashOf } from '../common/identity.ts';
import type { Program } from '../compute/program.ts';
import type { Network } from './network.ts';

const MOST_KEPT = 64;

/** In order of last use. */
const programs = new Map<string, Program>();

/** `purpose` is plain data that holds all which the program depends on, besides the network. */
export function sharedProgram({ definition }: Network, purpose: unknown, make: () => Program): Program {
  const name = hashOf([{ ...definition, objectives: undefined }, purpose]);
  const program = programs.get(name) ?? make();
  programs.delete(name);
  programs.set(name, program);
  for (const old of [...programs.keys()].slice(0, -MOST_KEPT)) programs.delete(old);
  return program;
}
