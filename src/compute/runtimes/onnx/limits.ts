// Apart from the runtime, so that a run can be planned without loading it.

/**
 * The most bytes of variables that are updated in place. A workspace holds 4 GiB, and the gradients must fit beside them.
 * A session with more computes each one's next value in a second copy.
 */
export const MOST_WORKSPACE_BYTES = 1.5 * 2 ** 30;
