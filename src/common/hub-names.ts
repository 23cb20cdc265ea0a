// How a model on the Hugging Face Hub is written: hf:OWNER/NAME@REVISION.

export interface HubModel {
  /** OWNER/NAME, or only NAME for the Hub's oldest models. */
  repo: string;
  /** A branch, a tag or a commit, if one was written. */
  revision?: string;
  /** What the revision stands for, once that is known. */
  commit?: string;
}

export const COMMIT = /^[0-9a-f]{40}$/;

export const HUB_NAME_RULE =
  'Write a model of the Hub as hf:OWNER/NAME or hf:OWNER/NAME@REVISION, such as hf:google-bert/bert-base-uncased.';

const PART = String.raw`\w(?:[\w.-]*\w)?`;
const HUB_NAME = new RegExp(String.raw`^hf:((?:${PART}/)?${PART})(?:@(\w[\w.+-]*(?:/\w[\w.+-]*)*))?$`);

export function isHubName(text: string): boolean {
  return text.startsWith('hf:');
}

/** Nothing if it is malformed. The parts name folders of the cache, where `--` stands for the slash. */
export function parseHubName(text: string): HubModel | undefined {
  const [, repo, revision] = HUB_NAME.exec(text) ?? [];
  if (!repo || /--|\.\./.test(repo)) return undefined;
  if (revision === undefined || revision === 'main') return { repo };
  return COMMIT.test(revision) ? { repo, revision, commit: revision } : { repo, revision };
}

export function hubName({ repo, revision }: HubModel): string {
  return revision === undefined ? `hf:${repo}` : `hf:${repo}@${revision}`;
}
