// An architecture that needs TensorFlow.js to declare its weights, as one of tf.layers does, would make every run load it.
// So what it declares is kept as a memo, and it is built again only when something is computed with it.
import { canonical } from '../common/identity.ts';
import { readMemo, writeMemo } from '../common/memos.ts';
import { usesTf } from '../compute/tf.ts';
import type { Architecture, Blueprint, Body, Initialiser, Purpose } from './blueprint.ts';
import type { Definition } from './definition.ts';

/** Raise it when pipe's own code declares such a model otherwise. */
const VERSION = 1;

/** A weight's initialiser is left out of its arguments. */
type Call = [method: keyof Blueprint, ...given: unknown[]];

interface Declared {
  calls: Call[];
  body: Omit<Body, 'forward' | 'generator' | 'flattened'>;
  flattened?: [string, readonly number[]][];
}

function callOn(blueprint: Blueprint, [method, ...given]: Call, initialiser?: Initialiser): unknown {
  // JSON has turned a missing argument into null.
  const own = given.map((value) => value ?? undefined);
  const all = method === 'weight' ? own.toSpliced(2, 0, initialiser) : own;
  return (blueprint[method] as (...all: unknown[]) => unknown)(...all);
}

/** A blueprint that hands each call to `take`. */
function intercepting(take: (call: Call, initialiser?: Initialiser) => unknown): Blueprint {
  return {
    weight: (name, shape, initialiser, traits) => take(['weight', name, shape, traits], initialiser),
    startBlock: (part) => take(['startBlock', part]),
    layer: (name, shape) => take(['layer', name, shape]),
    features: (shape) => take(['features', shape]),
    addition: (kind) => take(['addition', kind]),
  } as Blueprint;
}

function replayed(
  declared: Declared,
  architecture: Architecture,
  blueprint: Blueprint,
  purpose: Purpose,
): Body {
  const initialisers: (Initialiser | undefined)[] = [];
  let body: Body | undefined;
  /** The architecture gets the answers that the blueprint gave to the memo's calls. */
  function built(): Body {
    if (body) return body;
    initialisers.length = 0;
    body = architecture(
      intercepting((_, initialiser) => answers[initialisers.push(initialiser) - 1]),
      purpose,
    );
    return body;
  }
  const answers = declared.calls.map((call, at) =>
    callOn(blueprint, call, (random) => {
      built();
      return (initialisers[at] as Initialiser)(random);
    }),
  );
  const flattened = declared.flattened && new Map(declared.flattened);
  return { ...declared.body, flattened, forward: (batch, pass) => built().forward(batch, pass) };
}

/** A plugin's version is a hash, and covers all that its code reads. */
function mayUseTf({ arch }: Definition): boolean {
  return /"version":"|"type":"tfjsLayers"/.test(canonical(arch));
}

export function declare(
  architecture: Architecture,
  definition: Definition,
  blueprint: Blueprint,
  purpose: Purpose,
): Body {
  if (!mayUseTf(definition)) return architecture(blueprint, purpose);
  const key = ['declared', VERSION, definition.arch, definition.adapters, definition.prompts, purpose];
  const known = readMemo<Declared>(key);
  if (known) return replayed(known, architecture, blueprint, purpose);

  const calls: Call[] = [];
  const recording = intercepting((call, initialiser) => {
    calls.push(call);
    return callOn(blueprint, call, initialiser);
  });
  let whole!: Body;
  const isDear = usesTf(() => {
    whole = architecture(recording, purpose);
  });
  const { forward: _, generator, flattened, ...body } = whole;
  if (isDear && !generator)
    writeMemo(key, JSON.parse(JSON.stringify({ calls, body, flattened: flattened && [...flattened] })));
  return whole;
}
