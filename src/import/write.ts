// An imported pipeline as a file that a person would have written, with its notes at the top.
import { Document, isCollection, visit } from 'yaml';
import { counted } from '../common/format.ts';
import type { Note, Options } from './section.ts';

export interface Imported {
  /** There is none if nothing can stand in for what is missing. */
  pipeline?: { params: Options; nodes: Record<string, Options | undefined> };
  notes: Note[];
}

/** A map or a list stands on one line if its JSON is no longer than this. */
const LONGEST_INLINE = 80;

const noteText = ({ at, says }: Note): string => `${at}: ${says}`.replaceAll(/\s+/g, ' ');

/** All notes as one message: first what pipe lacks, and then the other differences. */
export function notesText(notes: readonly Note[], config: string): string {
  const [missing, others] = [notes.filter((note) => note.isMissing), notes.filter((note) => !note.isMissing)];
  const list = (lead: string, listed: readonly Note[]): string[] =>
    listed.length > 0 ? [lead, ...listed.map((note) => `  ${noteText(note)}`)] : [];
  const places = counted(others.length, missing.length > 0 ? 'more place' : 'place');
  return [
    ...list(`${config} needs ${counted(missing.length, 'thing')} that pipe does not have:`, missing),
    ...list(`The pipeline differs from ${config} in ${places}:`, others),
  ].join('\n');
}

export function pipelineText({ pipeline, notes }: Imported, source: string): string {
  const document = new Document(JSON.parse(JSON.stringify(pipeline)));
  visit(document, (_, node, path) => {
    // Below the document, the root, a section's pair and map, and a node's pair and map.
    const isOption = path.length > 6;
    if (isCollection(node) && isOption) node.flow = JSON.stringify(node).length <= LONGEST_INLINE;
  });
  const differences =
    notes.length > 0 ? ['It differs from that here:', ...notes.map((note) => `- ${noteText(note)}`)] : [];
  document.commentBefore = [`Imported from ${source}.`, ...differences].map((line) => ` ${line}`).join('\n');
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}
