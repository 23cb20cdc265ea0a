// A box of the graph, in a file and in the report alike.
export const [HEIGHT, PADDING, LONGEST_LABEL] = [56, 10, 48];
