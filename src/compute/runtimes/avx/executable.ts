// A plan whose kernels have been generated, as the records that the threads run.
import { remember, sum, unique } from '../../../common/collections.ts';
import { addOperator, isProfiling } from '../../profile.ts';
import { outOfBounds } from '../index-checks.ts';
import { wordsOf } from './assembler/index.ts';
import type { Plan, Region } from './plan/index.ts';
import { addressOf, type Installed } from './system.ts';
import { CALL_FIELDS, type RunCalls } from './threads.ts';

export interface InstalledKernel extends Installed {
  tasks: number;
}

export interface Executable extends Omit<Plan, 'calls'> {
  /** Those that its calls use. */
  regions: Exclude<Region, 'failure'>[];
  /** Their code stays for as long as they are kept. */
  kernels: InstalledKernel[];
  /** `addresses` has one for each region. */
  run(addresses: readonly number[]): void;
}

export function executableOf({ calls, ...plan }: Plan<InstalledKernel>, runCalls: RunCalls): Executable {
  const failure = new BigInt64Array(2);
  const sizes = calls.map(({ operands }) => CALL_FIELDS.length + operands.length);
  const records = new Int32Array(2 * sum(sizes));
  const [start, failureAddress] = [addressOf(records), addressOf(failure)];
  const put = (word: number, value: number): void => records.set(wordsOf(value), 2 * word);

  const uses = new Map<Executable['regions'][number], { word: number; offset: number }[]>();
  let word = 0;
  for (const [nth, { kernel, operands }] of calls.entries()) {
    for (const value of [8 * sizes[nth], kernel.entry, kernel.tasks]) put(word++, value);
    for (const { region, offset } of operands) {
      if (region === 'failure') put(word++, failureAddress);
      else remember(uses, region, () => []).push({ word: word++, offset });
    }
  }
  const usesByRegion = [...uses.values()];
  const known = new Float64Array(uses.size);

  function runTimed(): void {
    let address = start;
    for (const [nth, { name }] of calls.entries()) {
      const began = performance.now();
      if (failure[0] === 0n) runCalls(address, address + 8 * sizes[nth], failureAddress);
      addOperator(name, (performance.now() - began) / 1000);
      address += 8 * sizes[nth];
    }
  }

  return {
    ...plan,
    regions: [...uses.keys()],
    kernels: unique(calls.map(({ kernel }) => kernel)),
    run(addresses) {
      for (let region = 0; region < addresses.length; region++) {
        if (known[region] === addresses[region]) continue;
        known[region] = addresses[region];
        for (const use of usesByRegion[region]) put(use.word, addresses[region] + use.offset);
      }
      if (isProfiling()) runTimed();
      else runCalls(start, start + records.byteLength, failureAddress);
      if (failure[0] === 0n) return;
      const [rows, index] = failure;
      failure.fill(0n);
      throw outOfBounds(Number(index), Number(rows));
    },
  };
}
