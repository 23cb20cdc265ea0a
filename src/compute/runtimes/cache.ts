import { LRUCache } from 'lru-cache';

/** What a runtime has compiled, kept so that the sessions of later epochs need not compile it again. */
export interface CompiledCache<Value> {
  /** The value stays for as long as `user` has not been released. */
  get(key: string, user: object): Value | undefined;
  set(key: string, user: object, value: Value): Value;
  release(user: object): void;
  disposeIdle(): void;
}

/** Of the values that nobody uses, it keeps the `mostIdle` that were used last. */
export function compiledCache<Value extends object>(
  mostIdle: number,
  dispose: (value: Value) => void,
): CompiledCache<Value> {
  const inUse = new Map<string, { value: Value; users: Set<object> }>();
  const idle = new LRUCache<string, Value>({
    max: mostIdle,
    dispose: (value, key) => inUse.has(key) || dispose(value),
  });
  const set: CompiledCache<Value>['set'] = (key, user, value) => {
    inUse.set(key, { value, users: (inUse.get(key)?.users ?? new Set()).add(user) });
    idle.delete(key);
    return value;
  };
  return {
    set,
    get(key, user) {
      const value = inUse.get(key)?.value ?? idle.peek(key);
      return value && set(key, user, value);
    },
    release(user) {
      const unused = [...inUse].filter(([, { users }]) => users.delete(user) && users.size === 0);
      for (const [key, { value }] of unused) {
        inUse.delete(key);
        idle.set(key, value);
      }
    },
    disposeIdle: () => idle.clear(),
  };
}
