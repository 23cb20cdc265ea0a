// The entities that a text's tags mark.

export interface Entity {
  type: string;
  /** The places of its first and last words. */
  first: number;
  last: number;
}

/** `B-` starts an entity and `I-` goes on with it. An `I-` that follows no entity of its type starts one too. */
export function entitiesIn(tags: readonly string[]): Entity[] {
  const entities: Entity[] = [];
  for (const [at, tag] of tags.entries()) {
    const [, role, type] = /^([BI])-(.+)$/.exec(tag) ?? [];
    const open = entities.at(-1);
    if (role === 'I' && open?.type === type && open.last === at - 1) open.last = at;
    else if (role) entities.push({ type, first: at, last: at });
  }
  return entities;
}
