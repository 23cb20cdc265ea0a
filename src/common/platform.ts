/** Steps need POSIX's shell, signals and file semantics. */
export const NEEDS_WSL =
  'pipe does not run on native Windows. Install WSL with `wsl --install`, and install Node and pipe inside it.';
