// The entities that a text's tags mark.

export interface Entity {
  type: string;
  /** The places of its first and last words. */
  first: number;
  last: number;
}

/** Outside, or a word's place in an entity, and then the entity's type. L is another name for E, and U for S. */
export function isEntityTag(tag: string): boolean {
  return /^(O|[BIESLU](-.+)?)$/.test(tag);
}

/** Whether a word belongs to the entity of the word before it. So an I after an O starts an entity, as B does. */
function continues(before: string, tag: string): boolean {
  return 'BI'.includes(before[0]) && 'IEL'.includes(tag[0]) && before.slice(1) === tag.slice(1);
}

export function entitiesIn(tags: readonly string[]): Entity[] {
  const entities: Entity[] = [];
  for (let first = 0, end = 1; first < tags.length; first = end++) {
    while (end < tags.length && continues(tags[end - 1], tags[end])) end++;
    if (tags[first] !== 'O') entities.push({ type: tags[first].slice(2), first, last: end - 1 });
  }
  return entities;
}
