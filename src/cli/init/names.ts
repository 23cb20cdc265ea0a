/** The kinds of data that `pipe init` writes a pipeline for. Each is also the name of its file. */
export const TEMPLATES = [
  'images',
  'segmentation',
  'videos',
  'sound',
  'table',
  'arrays',
  'tags',
  'parallel',
  'text',
] as const;

export type Template = (typeof TEMPLATES)[number];
