/** Whether a trial that is in this state, or stopped in this way, is drawn with a red cross. */
export function isBroken(state?: string): boolean {
  return state === 'diverged' || state === 'failed';
}
