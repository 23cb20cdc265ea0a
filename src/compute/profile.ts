// Where a step's time goes, for `pipe run --profile`.

/** Seconds, by name. A phase's time leaves out the phases inside it. */
export interface Profile {
  phases: Record<string, number>;
  operators: Record<string, number>;
}

export interface Profiler {
  isOn: boolean;
  /** Phases nest, and never run side by side. */
  phase<T>(name: string, work: () => T): T;
  operator(name: string, work: () => void): void;
  addOperator(name: string, seconds: number): void;
  /** What was measured since the last call. */
  take(): Profile;
}

export function createProfiler(isOn = false): Profiler {
  let profile: Profile = { phases: {}, operators: {} };
  const open: string[] = [];
  let mark = performance.now();
  const add = (totals: Record<string, number>, name: string, seconds: number): void => {
    totals[name] = (totals[name] ?? 0) + seconds;
  };
  const charge = (): void => {
    const now = performance.now();
    if (open.length > 0) add(profile.phases, open[open.length - 1], (now - mark) / 1000);
    mark = now;
  };
  const close = (): void => {
    charge();
    open.pop();
  };

  return {
    isOn,
    phase<T>(name: string, work: () => T): T {
      if (!isOn) return work();
      charge();
      open.push(name);
      let result: T | undefined;
      try {
        result = work();
        return result instanceof Promise ? (result.finally(close) as T) : result;
      } finally {
        if (!(result instanceof Promise)) close();
      }
    },
    operator(name, work) {
      const start = performance.now();
      work();
      if (isOn) add(profile.operators, name, (performance.now() - start) / 1000);
    },
    addOperator: (name, seconds) => add(profile.operators, name, seconds),
    take() {
      const taken = profile;
      profile = { phases: {}, operators: {} };
      return taken;
    },
  };
}
