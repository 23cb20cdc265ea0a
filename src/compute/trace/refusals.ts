// What traced code may not do, refused with the line that does it.
import { UserError } from '../../common/errors.ts';
import { usersFrame } from '../../common/stack.ts';

/** An error that names the user's own line. */
export function untraceable(problem: string): UserError {
  return new UserError(problem + usersFrame(new Error()));
}

/** The same entries. Asking for one that is missing throws what `problem` says of it, if it says anything. */
export function explaining<Value>(
  entries: Record<string, Value>,
  problem: (name: string) => string | false,
): Record<string, Value> {
  return new Proxy(entries, {
    get(own, name) {
      const message = typeof name === 'string' && !(name in own) && problem(name);
      if (message) throw untraceable(message);
      return Reflect.get(own, name);
    },
  });
}

/** The functions of TensorFlow.js that draw. They do so while they are traced, so every batch would get the same numbers. */
const DRAWING = /^(rand(om\w+)?|truncatedNormal|multinomial|dropout)$/;

let refusesDraws = false;

function withRefusal<T>(refuses: boolean, work: () => T): T {
  const outer = refusesDraws;
  refusesDraws = refuses;
  try {
    return work();
  } finally {
    refusesDraws = outer;
  }
}

/** For an objective's own code, where even a draw with a seed is a mistake. */
export const refusingDraws = <T>(work: () => T): T => withRefusal(true, work);

/** For a model, which may make a fixed projection from a seed. */
export const allowingDraws = <T>(work: () => T): T => withRefusal(false, work);

/** Called with each name that is looked up in TensorFlow.js. */
export function checkNoDraw(name: PropertyKey): void {
  if (!refusesDraws || !DRAWING.test(String(name))) return;
  throw untraceable(
    `An objective is compiled, so tf.${String(name)} would give every batch the same numbers. Draw from the \`random\` that pipe gives it.`,
  );
}
